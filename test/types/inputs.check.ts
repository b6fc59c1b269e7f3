import type Sqlite from "better-sqlite3";
import { expectTypeOf } from "vitest";
import { z } from "zod";
import { type Config, createWarden, defineConfig, defineJob, type Enqueued, type JobContext } from "../../src/index.js";

declare const ctx: JobContext;
declare const tx: Sqlite.Database;
const warden = createWarden();

// Callers give what the schema takes, and handlers get what it makes.
type Given = { account: string; day: string; copies?: number };
type Input = { account: string; day: Date; copies: number };

const report = defineJob({
  name: "report",
  input: z.object({
    account: z.string(),
    day: z.string().transform((day) => new Date(day)),
    copies: z.number().default(1),
  }),
  refs: (input) => ({ day: input.day.toISOString() }),
  run: (input) => expectTypeOf(input).toEqualTypeOf<Input>(),
});
report.implement((input) => expectTypeOf(input).toEqualTypeOf<Input>());
const sweep = defineJob({ name: "sweep", run: (input) => expectTypeOf(input).toBeUnknown() });
const count = defineJob<{ n: number }>({ name: "count", run: (input) => input.n });
const double = defineJob({ name: "double", run: (input: { n: number }) => input.n * 2 });
// @ts-expect-error The handler disagrees with the schema.
defineJob({ name: "odd", input: z.string(), run: (input: number) => input });

const good = { account: "acme", day: "2026-12-25" };
const bad = { account: 7, day: "2026-12-25" };

await warden.enqueue(report, good, {
  key(input) {
    expectTypeOf(input).toEqualTypeOf<Given>();
    return input.account;
  },
});
await warden.enqueue(sweep);
await warden.enqueue("by-name", bad);
// @ts-expect-error A field has the wrong type.
await warden.enqueue(report, bad);
// @ts-expect-error A field is misspelt.
await warden.enqueue(report, { ...good, copys: 2 });
// @ts-expect-error The schema's output is not its input.
await warden.enqueue(report, { account: "acme", day: new Date() });
// @ts-expect-error The input is missing.
await warden.enqueue(report);
// @ts-expect-error With no schema, the type argument decides.
await warden.enqueue(count, { n: "1" });
await warden.enqueue(double, { n: 1 });
// @ts-expect-error With neither, the handler decides.
await warden.enqueue(double, { n: "1" });

expectTypeOf(await warden.enqueueMany(report, [good], { key: (input) => input.account })).toEqualTypeOf<Enqueued[]>();
// @ts-expect-error One input is wrong.
await warden.enqueueMany(report, [good, bad]);

expectTypeOf(warden.enqueueSync(report, good, { tx, key: (input) => input.account })).toEqualTypeOf<Enqueued>();
// @ts-expect-error A field has the wrong type.
warden.enqueueSync(report, bad, { tx });
// @ts-expect-error There is no transaction.
warden.enqueueSync(report, good, {});

await ctx.enqueue(report, good, { key: (input) => input.account });
await ctx.enqueueMany(report, [good]);
// @ts-expect-error A field has the wrong type.
await ctx.enqueue(report, bad);
// @ts-expect-error One input is wrong.
await ctx.enqueueMany(report, [good, bad]);

const config = defineConfig({
  jobs: [report, sweep],
  schedules: {
    nightly: { job: report, input: good, cron: "0 3 * * *", overlap: "allow" },
    tidy: { job: sweep, every: "1h" },
    named: { job: "report", input: bad, every: "1h" },
  },
});
expectTypeOf(config).toEqualTypeOf<Config>();
createWarden(config);
createWarden({ ...config, environment: "test" });
createWarden({ schedules: { nightly: { job: report, input: good, every: "1d" } } });
await warden.schedules.set("nightly", { job: report, input: good, every: "1d" });
await warden.schedules.set("tidy", { job: "sweep", every: "1d" });
// @ts-expect-error A field has the wrong type.
defineConfig({ schedules: { tidy: { job: sweep, every: "1h" }, nightly: { job: report, input: bad, every: "1d" } } });
// @ts-expect-error The input is missing.
defineConfig({ schedules: { nightly: { job: report, every: "1d" } } });
// @ts-expect-error An option is misspelt.
defineConfig({ schedules: { nightly: { job: report, input: good, evry: "1d" } } });
// @ts-expect-error A field has the wrong type.
createWarden({ schedules: { nightly: { job: report, input: bad, every: "1d" } } });
// @ts-expect-error A field has the wrong type.
await warden.schedules.set("nightly", { job: report, input: bad, every: "1d" });

// A path in `secrets` must be one of the input's.
const mail = z.object({
  smtp: z.object({ login: z.string() }).optional(),
  recipients: z.array(z.object({ phone: z.string() })),
  tenants: z.record(z.string(), z.object({ dsn: z.string() })),
  extra: z.unknown(),
});
defineJob({
  name: "mail",
  input: mail,
  secrets: ["smtp", "smtp.login", "recipients.phone", "recipients.0.phone", "tenants.*.dsn", "extra.any.thing"],
});
defineJob({ name: "untyped", secrets: ["any.thing"] });
type Tree = { iban: string; children: Tree[] };
defineJob<Tree>({ name: "tree", secrets: ["children.children.iban"] });
defineJob({ name: "typed", secrets: ["iban"], run: (input: { iban: string }, ctx) => [input, ctx] });
// @ts-expect-error The path is misspelt.
defineJob({ name: "mail", input: mail, secrets: ["smtp.logn"] });
// @ts-expect-error The path is misspelt.
defineJob({ name: "mail", input: mail, secrets: ["recipients.fone"], run: (input) => input.smtp });
// @ts-expect-error The path is misspelt.
defineJob<{ iban: string }>({ name: "typed", secrets: ["ibna"] });
// @ts-expect-error The path is misspelt.
defineJob({ name: "typed", secrets: ["ibna"], run: (input: { iban: string }) => input });
