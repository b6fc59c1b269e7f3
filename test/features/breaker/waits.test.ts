import { describe, expect, test } from "vitest";
import { defineJob, HttpError } from "../../../src/index.js";
import { countRows } from "../../alerts/mailer.js";
import { openWarden } from "../../engine/wardens.js";
import { describeStores } from "../../support/databases.js";
import { until } from "../../support/wait.js";

const http = (status) => new HttpError(new Response(null, { status }));
const perKey = { key: () => "acme" };

/** Handlers that call the service and then wait. */
const waitsLast = {
  "a step and a sleep": (call, ctx) => ctx.step("Mail", call).then(() => ctx.sleep("Next", "3d")),
  "a step named after its input": (call, ctx, n) => ctx.step(`Mail ${n}`, call).then(() => ctx.sleep("Next", "3d")),
  "a step and a snooze": (call, ctx) => ctx.step("Mail", call).then(() => ctx.snooze("3d")),
  "a step that returns a snooze": (call, ctx) => ctx.step("Poll", () => call().then(() => ctx.snooze("3d"))),
  "a bare call and a sleep": (call, ctx) => call().then(() => ctx.sleep("Next", "3d")),
  "a bare call and a snooze": (call, ctx) => call().then(() => ctx.snooze("3d")),
};

/** Handlers that wait and then call the service. */
const waitsFirst = {
  async "a step, a sleep and a step"(call, ctx) {
    await ctx.step("Load", () => 1);
    await ctx.sleep("Pause", "3d");
    await ctx.step("Mail", call);
  },
  "a sleep and a bare call": (call, ctx) => ctx.sleep("Pause", "3d").then(call),
  "a snooze and a bare call": (call, ctx, _n, runs) => (runs === 1 ? ctx.snooze("3d") : call()),
};

async function scene(store, options, handler, status: (n: number, calls: number) => number | false) {
  const [runs, calls] = [new Map<number, number>(), new Map<number, number>()];
  const count = (counts, n) => counts.set(n, (counts.get(n) ?? 0) + 1).get(n);
  const job = defineJob({
    name: "drip",
    retry: { backoff: ["1h"] },
    ...options,
    run(n: number, ctx) {
      async function call() {
        const refusal = status(n, count(calls, n));
        if (refusal) throw http(refusal);
      }
      return handler(call, ctx, n, count(runs, n));
    },
  });
  const database = await store.create();
  const warden = openWarden(database, { jobs: [job] });
  await warden.startWorker({ concurrency: 2 });
  const ended = (id, attempts) => warden.reached(id, (each) => each.attempts[attempts - 1]?.outcome);
  return {
    warden,
    database,
    ended,
    /** Enqueues a job, and waits for the end of its first attempt. */
    async start(n: number) {
      const { id } = await warden.enqueue(job, n);
      await ended(id, 1);
      return id;
    },
    async wake(id) {
      await database.query(`update jobwarden.waits set ends_at = 1 where job_id = ${id}`);
      await database.query(`update jobwarden.jobs set run_at = 0, suspended = 0 where id = ${id}`);
    },
    holds: async () =>
      (await countRows(database, "runtime_limits")) + (await countRows(database, "key_holds where probing = 1")),
  };
}

describeStores("jobs that wait", (store) => {
  describe.each([
    ["a job type's breaker", {}],
    ["a key's breaker", { perKey }],
  ])("under %s", (_, keyed) => {
    const options = { ...keyed, breaker: { after: 3, probeEvery: "1h" } };

    test.each(Object.entries(waitsLast))("errors between good runs of %s do not open it", async (_, handler) => {
      const { start, holds } = await scene(store, options, handler, (n) => n % 2 === 0 && 503);
      for (let n = 0; n < 7; n++) {
        await start(n);
        expect(await holds()).toBe(0);
      }
    });

    test.each(Object.entries(waitsFirst))("%s opens it, though new jobs keep waiting", async (_, handler) => {
      const { start, wake, ended, holds } = await scene(store, options, handler, () => 503);
      for (let n = 0; n < 3; n++) {
        const id = await start(n);
        await wake(id);
        await ended(id, 2);
      }
      expect(await holds()).toBe(1);
    });
  });

  describe.each([
    ["a job type's breaker", { breaker: { after: 1, probeEvery: 100 } }, 503],
    ["a key's breaker", { perKey, breaker: { after: 1, probeEvery: 100 } }, 503],
    ["a key's hold", { perKey }, 429],
    ["a service's hold", { service: "mail" }, 429],
  ])("a probe of %s", (_, options, refusal) => {
    test.each(Object.entries(waitsLast))("ends it with %s", async (_, handler) => {
      const { start, ended, holds } = await scene(store, options, handler, (_, calls) => calls === 1 && refusal);
      await ended(await start(0), 2);
      await until(async () => (await holds()) === 0);
    });

    test("does not end it with a wait that comes before the call", async () => {
      const handler = waitsFirst["a step, a sleep and a step"];
      const { warden, start, wake, ended, holds } = await scene(store, options, handler, () => refusal);
      const first = await start(0);
      await wake(first);
      await ended(first, 2);
      await warden.jobs.cancel(first);
      await start(1);
      await start(2);
      const checkedAt = Date.parse((await warden.status()).at);
      await until(async () => Date.parse((await warden.status()).lastCheckAt) > checkedAt + 300);
      expect(await holds()).toBe(1);
    });
  });

  const sleeps = waitsLast["a step and a sleep"];
  const quick = { breaker: { after: 1, probeEvery: 100 } };

  test("waits carry the ramp while jobs are still due", async () => {
    let down = true;
    const { warden, database, start, holds } = await scene(store, quick, sleeps, () => down && 503);
    await start(0);
    await warden.enqueueMany("drip", [...Array(2_000).keys()]);
    down = false;
    await until(async () => (await holds()) === 0);
    expect(await countRows(database, "jobs where suspended = 0")).toBeGreaterThan(0);
  });

  test("a job that alone keeps failing among them ends as a dead letter", async () => {
    const options = { ...quick, retry: "none" };
    const { warden, start } = await scene(store, options, sleeps, (n) => n === 0 && 503);
    const id = await start(0);
    let n = 0;
    await until(async () => (await start(++n)) && (await warden.getJob(id)).state === "dead");
  });

  test.each([
    ["a job type's", quick],
    ["a key's", { ...quick, perKey }],
  ])("a job that lives through many outages keeps the shelter of %s breaker", async (_, options) => {
    async function loop(call, ctx) {
      for (let round = 0; ; round++) {
        await ctx.step(`Poll ${round}`, call);
        await ctx.sleep(`Pause ${round}`, 1);
      }
    }
    const flaky = (_, calls) => calls % 2 === 1 && 503;
    const { warden, start } = await scene(store, { ...options, retry: "none" }, loop, flaky);
    const job = await warden.reached(await start(0), (each) => each.state === "dead" || each.attempts.length > 9);
    expect(job.state).not.toBe("dead");
  });
});
