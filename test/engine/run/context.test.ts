import { AsyncLocalStorage } from "node:async_hooks";
import { expect, onTestFinished, test } from "vitest";
import { generateKey } from "../../../src/base/secrets/seal.js";
import { defineJob, PermanentError } from "../../../src/index.js";
import { createTestWarden } from "../../../src/testing/index.js";
import { describeSqlite, describeStores } from "../../support/databases.js";
import { until } from "../../support/wait.js";
import { openWarden, outcomesOf } from "../wardens.js";
import { createSite } from "./site.js";

const context = new AsyncLocalStorage<Record<string, unknown>>();
const carrying = { meta: () => context.getStore(), middleware: [(ctx, next) => context.run(ctx.meta, next)] };
const asTenant = (tenant, run) => context.run({ tenant }, run);

async function kit(config) {
  const warden = await createTestWarden(config);
  onTestFinished(() => warden.close());
  return warden;
}

describeStores("meta", (store) => {
  test("it reaches the jobs of every kind of enqueue, all that they make, and each log line", async () => {
    const seen = {};
    const note = (what) => {
      seen[what] = context.getStore()?.tenant;
    };
    const leaf = defineJob({ name: "leaf", run: (input) => note(String(input)) });
    const root = defineJob({
      name: "root",
      async run(_, ctx) {
        ctx.log.info("Hello.");
        await ctx.step("Step", () => note("step"));
        await ctx.enqueue(leaf, "follow-up");
        await ctx.enqueueBatch(leaf, ["inner chunk"], { chunkSize: 1 });
        await ctx.call("Child", leaf, "child");
        note(ctx.attempt);
        throw new PermanentError("No.");
      },
      onDead: () => note("onDead"),
    });
    const warden = openWarden(await store.create(), { ...carrying, jobs: [leaf, root] });

    const [{ id }] = await Promise.all([
      asTenant("a", () => warden.enqueue(root, {})),
      asTenant("b", () => warden.enqueueMany(leaf, ["many"])),
      asTenant("c", () => warden.enqueueStream(leaf, ["stream"])),
      asTenant("d", () =>
        warden.enqueueBatch(leaf, ["chunk"], { chunkSize: 1, followUp: { job: leaf, input: "last" } }),
      ),
      warden.enqueue(leaf, "plain"),
    ]);
    await warden.startWorker();

    await until(() => Object.keys(seen).length === 11);
    const ofRoot = { step: "a", "follow-up": "a", "inner chunk": "a", child: "a", 1: "a", onDead: "a" };
    expect(seen).toEqual({ ...ofRoot, many: "b", stream: "c", chunk: "d", last: "d", plain: undefined });
    const lines = warden.logs.filter((line) => line.jobId === id);
    expect(lines.map((line) => line.meta)).toEqual(lines.map(() => ({ tenant: "a" })));
    expect(lines.length).toBeGreaterThan(2);
  });

  test("its secrets are sealed, scrubbed and gone when the job is over, a requeue keeps it and erasure takes it", async () => {
    const database = await store.create();
    const meta = { tenant: "acme", apiKey: "hunter2hunter2" };
    const got = [];
    const job = defineJob({
      name: "job",
      run(_, ctx) {
        ctx.log.info(`With ${ctx.meta.apiKey}`);
        if (got.push(ctx.meta) === 1) throw new PermanentError(`Refused ${ctx.meta.apiKey}`);
      },
    });
    const warden = openWarden(database, { jobs: [job], meta: () => meta, encryptionKeys: [generateKey()] });
    const traces = async () => JSON.stringify(await database.query("select trace from jobwarden.finished"));
    const { id } = await warden.enqueue(job, {}, { refs: { account: "acme" } });
    await warden.startWorker();

    await warden.reached(id, "dead");
    expect(await traces()).toContain("jw1.");
    await warden.jobs.restart(id);
    const done = await warden.reached(id, "succeeded");
    await warden.jobs.cancel({ ids: [(await warden.enqueue(job, {}, { delay: "1h" })).id] });

    expect(got).toEqual([meta, meta]);
    expect(done.meta).toEqual({ tenant: "acme", apiKey: "[redacted]" });
    expect(JSON.stringify([done, warden.logs, await traces()])).not.toMatch(/hunter2|jw1\./);
    await warden.jobs.erase({ refs: { account: "acme" } });
    const erased = await warden.getJob(id);
    expect([erased.meta, erased.logs]).toEqual([{}, []]);
  });
});

describeSqlite("context", (store) => {
  test("an isolated job runs inside the middleware, and its log outlives its process", async () => {
    const database = await store.create();
    const site = createSite(
      database,
      `{ name: "far", isolation: "process", retry: "none", run(_, ctx) { ctx.log.info("In " + context.getStore().tenant); process.exit(3); } }`,
      {
        before: 'import { AsyncLocalStorage } from "node:async_hooks"; const context = new AsyncLocalStorage();',
        config: "middleware: [(ctx, next) => context.run(ctx.meta, next)],",
      },
    );
    await site.run("work");
    const warden = openWarden(database, { meta: () => ({ tenant: "acme" }) });

    const { id } = await warden.enqueue("far", {});

    expect((await warden.reached(id, "dead")).logs).toMatchObject([{ message: "In acme" }]);
  });

  test("enqueueSync reads it too", async () => {
    const database = await store.create();
    const job = defineJob({ name: "job", run() {} });
    const warden = openWarden(database, { ...carrying, jobs: [job] });
    await warden.migrate();
    const { default: Sqlite } = await import("better-sqlite3");
    const tx = new Sqlite(database.url.replace("sqlite:", ""));
    onTestFinished(() => void tx.close());

    const { id } = tx.transaction(() => asTenant("a", () => warden.enqueueSync(job, {}, { tx })))();

    expect((await warden.getJob(id)).meta).toEqual({ tenant: "a" });
  });
});

test.each([
  [async () => ({}), /must not be async/],
  [() => "acme", /plain object/],
  [() => new Map([["tenant", "a"]]), /plain object/],
  [() => ({ db: new AsyncLocalStorage() }), /The config's meta/],
  [() => ({ text: "x".repeat(5_000) }), /The config's meta/],
  [() => ({ tenant: context.getStore().tenant }), /outside a request too/],
])("a meta that cannot be stored refuses the enqueue: %s", async (meta, message) => {
  const job = defineJob({ name: "job", run() {} });
  const warden = await kit({ jobs: [job], meta });

  await expect(warden.enqueueMany(job, [{}])).rejects.toThrow(message);
});

const fails = () => Promise.reject(new PermanentError("The handler's."));
const swallow = (_, next) => next().catch(() => "fine");
const twice = (_, next) => next().then(next, next);
const forget = (_, next) => void next();
const failAfter = (_, next) => next().then(() => Promise.reject(new PermanentError("No commit.")));

test.each([
  ["does not call next", () => {}, () => {}, "dead", /without calling next/, 0],
  ["calls next too late", (_, next) => void setImmediate(next), () => {}, "dead", /without calling next/, 0],
  ["swallows the error", swallow, fails, "dead", /The handler's/, 1],
  ["swallows a returned error", swallow, () => new PermanentError("Returned."), "dead", /Returned/, 1],
  ["does not await a failure", forget, fails, "dead", /The handler's/, 1],
  ["does not await a success", forget, () => {}, "succeeded", /Await or return next/, 1],
  ["tries again", twice, fails, "dead", /The handler's/, 1],
  ["calls next twice", twice, () => {}, "succeeded", /called next\(\) again/, 1],
  ["throws afterwards", failAfter, () => {}, "dead", /No commit/, 1],
])("a middleware that %s makes no silent success", async (_, middleware, code, state, message, runs) => {
  for (const handler of ["run", "runMany"]) {
    let count = 0;
    const counting = () => {
      count++;
      return code();
    };
    const job = defineJob({ name: "job", [handler]: counting, ...(handler === "runMany" && { collect: { max: 1 } }) });
    const warden = await kit({ jobs: [job], middleware: [(_, next) => next(), middleware] });

    const { attempts, ...ended } = await warden.run(job, {});

    expect([ended.state, count]).toEqual([state, runs]);
    expect((attempts[0].error ?? attempts[0].hiddenFailure).message).toMatch(message);
  }
});

test("middleware runs in order around each attempt, cleans up after a suspension and cannot change the result", async () => {
  const trail = [];
  const layer = (name) => async (ctx, next) => {
    trail.push(`${name} ${ctx.name}`);
    await next();
    trail.push(`end ${name}`);
    return "other";
  };
  const job = defineJob({ name: "job", run: (_, ctx) => ctx.sleep("Nap", "1h").then(() => "own") });
  const warden = await kit({ jobs: [job], middleware: [layer("a"), layer("b")] });

  const { id, state } = await warden.run(job, {});
  await warden.advance("1h");

  const once = ["a job", "b job", "end b", "end a"];
  expect([state, trail]).toEqual(["suspended", [...once, ...once]]);
  expect(await warden.getJob(id)).toMatchObject({ state: "succeeded", result: "own" });
});

test.each([failAfter, (_, next) => Promise.race([next(), Promise.reject(new PermanentError("No commit."))])])(
  "a suspension does not lose a middleware's error: %#",
  async (middleware) => {
    const job = defineJob({ name: "job", run: (_, ctx) => ctx.sleep("Nap", "1h") });
    const warden = await kit({ jobs: [job], middleware: [middleware] });

    const ended = await warden.run(job, {});

    expect([outcomesOf(ended), ended.attempts[0].error.message]).toEqual([["failed"], "No commit."]);
  },
);

test("a call of runMany gets each job's meta, and as its own only what they share", async () => {
  const seen = [];
  const runMany = (_, ctx) => void seen.push(context.getStore(), ctx.meta, ctx.metas);
  const job = defineJob({ name: "job", collect: { max: 2 }, runMany });
  const warden = await kit({ ...carrying, jobs: [job] });
  const metas = ["a", "b"].map((tenant) => ({ tenant, region: "eu" }));

  for (const meta of metas) await context.run(meta, () => warden.enqueue(job, {}));
  await warden.drain();

  expect(seen).toEqual([{ region: "eu" }, { region: "eu" }, metas]);
});
