import { describe, expect, test } from "vitest";
import { defineJob } from "../../../src/index.js";
import { describeStores } from "../../support/databases.js";
import { gate } from "../../support/wait.js";
import { kit } from "../../testing/kit.js";
import { aborted, openWarden, outcomesOf } from "../wardens.js";

const http = (status) => Object.assign(new Error(`HTTP ${status}`), { status });
const reset = () => Object.assign(new Error("socket hang up"), { code: "ECONNRESET" });

describeStores("a job that a deploy cuts off", (store) => {
  async function cutOff(options, { readsKey = false, single = false } = {}) {
    const started = gate();
    const job = defineJob({
      name: "charge",
      ...options,
      run: (_, ctx) =>
        ctx.step("Charge", (step) => {
          started.open(readsKey ? step.idempotencyKey : undefined);
          return aborted(step.signal);
        }),
    });
    const warden = openWarden(await store.create(), { jobs: [job] });
    const { id } = await warden.enqueue(job);
    const hurry = new AbortController();
    const running = single ? warden.workOnce({ signal: hurry.signal }) : warden.startWorker();
    await started.promise;
    hurry.abort();
    await (single ? running : (await running).stop({ timeout: 0 }));
    return warden.getJob(id);
  }

  test.for([
    [{ retry: "none" }, {}],
    [{ retry: "none" }, { readsKey: true }],
    [{ retry: { maxAttempts: 1 } }, {}],
    [{ retry: "payment" }, {}],
    [{ retry: "payment", onStuck: "retry" }, { single: true }],
    [{ onStuck: "review" }, {}],
  ])("waits for a person under %j with %j", async ([options, how]) => {
    expect(await cutOff(options, how)).toMatchObject({
      state: "dead",
      deadReason: "review",
      attempts: [{ outcome: "interrupted", error: { type: "Interrupted", step: "Charge" } }],
    });
  });

  test.for([{ retry: "payment" }, { onStuck: "review" }])(
    "goes back to the queue under %j if it has read its idempotency key",
    async (options) => {
      expect(await cutOff(options, { readsKey: true })).toMatchObject({ state: "queued" });
    },
  );
});

describe("an attempt that fails", () => {
  async function failOnce(options, error, readsKey = false) {
    const job = defineJob({
      name: "charge",
      ...options,
      run(_, ctx) {
        const key = readsKey ? ctx.idempotencyKey : null;
        if (ctx.attempt === 1) throw error;
        return key;
      },
    });
    const warden = await kit({ jobs: [job] });
    const { id } = await warden.run(job);
    await warden.advance("2m");
    const { state, deadReason, attempts } = await warden.getJob(id);
    return [deadReason ?? state, attempts.length];
  }

  test.for([
    ["Charge", "review"],
    ["Pay out", "succeeded"],
  ])("of a payout, when the job's key was read in the step %s, ends as %s", async ([reader, end]) => {
    const job = defineJob({
      name: "pay",
      retry: "payment",
      async run(_, ctx) {
        for (const name of ["Charge", "Pay out"]) {
          await ctx.step(name, () => {
            const key = name === reader && ctx.idempotencyKey;
            if (name === "Pay out" && ctx.attempt === 1) throw http(504);
            return key;
          });
        }
      },
    });
    const warden = await kit({ jobs: [job] });
    const { id } = await warden.run(job);
    await warden.advance("2m");
    const { state, deadReason } = await warden.getJob(id);
    expect(deadReason ?? state).toBe(end);
  });

  test.for([
    ["payment", "a 504", http(504), ["review", 1]],
    ["payment", "a reset", reset(), ["review", 1]],
    ["payment", "a 429", http(429), ["succeeded", 2]],
    ["payment", "a 402", http(402), ["permanent", 1]],
    ["payment", "an unknown error", new Error("odd"), ["exhausted", 1]],
    ["none", "a 504", http(504), ["review", 1]],
    ["none", "a 429", http(429), ["exhausted", 1]],
    [undefined, "a 504", http(504), ["succeeded", 2]],
  ])(
    "under %s with %s is repeated only if it had no effect, or the policy allows it",
    async ([retry, , error, end]) => {
      expect(await failOnce({ retry }, error)).toEqual(end);
    },
  );

  test("is retried under payment if it has read its idempotency key", async () => {
    expect(await failOnce({ retry: "payment" }, http(504), true)).toEqual(["succeeded", 2]);
  });

  test.for([{ retry: "payment", onStuck: "alert" }, { onStuck: "review" }])(
    "at its hard timeout waits for a person under %j",
    async (options) => {
      const job = defineJob({ name: "charge", ...options, timeouts: { hard: "1m", progress: "1m" }, run() {} });
      const warden = await kit({ jobs: [job] });
      warden.inject(job, { hang: true });
      const { id } = await warden.run(job);
      await warden.advance("5m");
      const ended = await warden.getJob(id);
      expect([ended.deadReason, outcomesOf(ended)]).toEqual(["review", ["timed-out"]]);
    },
  );

  test("with its worker waits for a person under payment, whatever onStuck says", async () => {
    const job = defineJob({ name: "charge", retry: "payment", onStuck: "retry", run() {} });
    const warden = await kit({ jobs: [job] });
    warden.inject(job, { crash: "before-record" });
    expect(await warden.run(job)).toMatchObject({ deadReason: "review", attempts: [{ outcome: "lost" }] });
  });
});
