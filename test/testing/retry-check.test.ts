import { expect, test } from "vitest";
import { defineJob, type JobContext, type JobOptions, PermanentError } from "../../src/index.js";
import { checkRetrySafety } from "../../src/testing/index.js";

type Send = (what: string, key?: string) => void;

/** The service drops a call whose key it has seen. */
function check(run: (ctx: JobContext, send: Send) => unknown, retry?: JobOptions<null, null>["retry"]) {
  const sent = new Map<unknown, string>();
  const send: Send = (what, key) => void sent.set(key ?? Symbol(), what);
  const job = defineJob({ name: "order", retry, run: (_: null, ctx) => run(ctx, send) });
  return checkRetrySafety({ jobs: [job] }, job, null, { reset: () => sent.clear(), effects: () => [...sent.values()] });
}

test("the report names the step whose effect a crash doubles", async () => {
  const { safe, text } = await check(async (ctx, send) => {
    await ctx.step("Charge", ({ idempotencyKey }) => send("charge", idempotencyKey));
    await ctx.step("Mail", () => send("mail"));
  });
  expect(safe).toBe(false);
  expect(text).toBe(
    [
      '"order" is not safe to retry: 1 of 5 crashes changed what it does.',
      "Effects without a crash: [ 'charge', 'mail' ]",
      "",
      '  safe    crash after "Charge", before its record',
      '  safe    crash after "Charge" and its record',
      '  UNSAFE  crash after "Mail", before its record',
      "          effects: [ 'charge', 'mail', 'mail' ]",
      '  safe    crash after "Mail" and its record',
      "  safe    crash after the handler, before its record",
      "",
      'A step such as "Mail" runs again until its end is on record. Pass its idempotencyKey to the service, write through ctx.transaction, or mark it atMostOnce.',
    ].join("\n"),
  );
});

test("an atMostOnce step is left to a person, which is safe", async () => {
  const { safe, trials } = await check((ctx, send) => ctx.step("Mail", () => send("mail"), { atMostOnce: true }));
  expect([safe, trials.map(({ verdict }) => verdict)]).toEqual([true, ["review", "safe", "safe"]]);
});

test("an effect outside any step is found, also in a job that only a person would retry", async () => {
  const { safe, text } = await check((_, send) => send("mail"), "none");
  expect(safe).toBe(false);
  expect(text).toContain("[ 'mail', 'mail' ]");
  expect(text).toContain("Move each effect into a ctx.step");
});

test("a retry that fails over its own earlier work is unsafe, though the effects are the same", async () => {
  const { safe, text } = await check((ctx, send) =>
    ctx.step("Insert", () => {
      if (ctx.attempt > 1) throw new PermanentError("duplicate key");
      send("row");
    }),
  );
  expect(safe).toBe(false);
  expect(text).toContain("The job is dead: duplicate key");
});

test("a job that fails anyway, or whose effects differ from run to run, cannot be judged", async () => {
  await expect(check(() => Promise.reject(new PermanentError("no plan")))).rejects.toThrow(
    /even without a crash.*no plan/,
  );
  await expect(check((ctx, send) => send(ctx.idempotencyKey))).rejects.toThrow(/different effects/);
});

test("an effects that returns nothing is refused, since every job would pass", async () => {
  const job = defineJob({ name: "order", run() {} });
  await expect(checkRetrySafety({ jobs: [job] }, job, null, { reset() {}, effects() {} })).rejects.toThrow(
    /effects returned nothing/,
  );
});
