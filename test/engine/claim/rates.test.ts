import { expect, test } from "vitest";
import { defineJob } from "../../../src/index.js";
import { describeSqlite, describeStores } from "../../support/databases.js";
import { until } from "../../support/wait.js";
import { openWarden, outcomesOf } from "../wardens.js";
import { times } from "./gauge.js";

/** The most starts beyond what the rate allows, over every stretch of time. That is the burst, if the bucket holds. */
function excess(starts, everyMs) {
  return Math.max(...starts.flatMap((from, i) => starts.slice(i).map((to, n) => n + 1 - (to - from + 27) / everyMs)));
}

async function startTimes(warden, count) {
  const jobs = await until(async () => {
    const succeeded = await warden.jobs.list({ state: "succeeded" });
    return succeeded.length === count && succeeded;
  });
  return jobs.map((job) => Date.parse(job.attempts[0].startedAt)).sort((a, b) => a - b);
}

describeStores("rate limits", (store) => {
  test("a job type's rate is shared by all workers, with no double burst after a quiet time", async () => {
    const job = defineJob({ name: "call", rate: { limit: 20, per: "1s", burst: 4 }, run() {} });
    const database = await store.create();
    const wardens = times(3, () => openWarden(database, { jobs: [job] }));
    await Promise.all(wardens.map((warden) => warden.startWorker({ concurrency: 10 })));

    await wardens[0].enqueueMany(job, times(14));
    await wardens[0].enqueueMany(job, times(14), { delay: 1_000 });

    const starts = await startTimes(wardens[0], 28);
    expect(excess(starts, 50)).toBeLessThanOrEqual(4);
    expect(starts[3]).toBe(starts[0]);
  });

  test("a queue's rate covers all its job types, and spaces them evenly by default", async () => {
    const jobs = ["a", "b"].map((name) => defineJob({ name, queue: "api", run() {} }));
    const warden = openWarden(await store.create(), { jobs, queues: { api: { rate: { limit: 10, per: "1s" } } } });
    for (const job of jobs) await warden.enqueueMany(job, times(5));

    await warden.startWorker();

    expect(excess(await startTimes(warden, 10), 100)).toBeLessThanOrEqual(1);
  });

  test("a throttle is shared by the jobs of all workers", async () => {
    const passed = [];
    const job = defineJob({
      name: "import",
      async run(count, ctx) {
        await ctx.throttle("upserts", count);
        passed.push(Date.now());
      },
    });
    const config = { jobs: [job], throttles: { upserts: { limit: 250, per: "1s", burst: 50 } } };
    const database = await store.create();
    const wardens = times(2, () => openWarden(database, config));
    await wardens[0].enqueueMany(
      job,
      times(6, () => 50),
    );
    const before = Date.now();

    await Promise.all(wardens.map((warden) => warden.startWorker()));

    await startTimes(wardens[0], 6);
    for (const [index, time] of passed.entries()) expect(time - before).toBeGreaterThanOrEqual(200 * index - 30);
  });

  test("a cancel ends a wait at a throttle, and an unknown throttle is a bug", async () => {
    const ends = [];
    const job = defineJob({
      name: "import",
      run: (name, ctx) => ctx.throttle(name, 2).finally(() => ends.push(name)),
    });
    const warden = openWarden(await store.create(), { jobs: [job], throttles: { upserts: { limit: 1, per: "1h" } } });
    const [waits, wrong] = await warden.enqueueMany(job, ["upserts", "upsert"]);
    await warden.startWorker();

    const { attempts } = await warden.reached(wrong.id, "dead");
    expect(ends).toEqual(["upsert"]);
    await warden.jobs.cancel(waits.id);

    await until(() => ends.length === 2);
    expect(attempts.map(({ error }) => error.message)).toEqual([expect.stringContaining('Did you mean "upserts"?')]);
  });

  test.each(["a cancel", "a faster rate"])("tokens that were owed at a throttle do not outlast %s", async (relief) => {
    const job = defineJob({ name: "import", run: (count, ctx) => ctx.throttle("upserts", count) });
    const database = await store.create();
    const open = (limit) => openWarden(database, { jobs: [job], throttles: { upserts: { limit, per: "1s" } } });
    const before = open(10);
    const greedy = await before.enqueue(job, 36_000);
    await before.startWorker({ concurrency: 1 });
    await until(() => before.logs.some(({ message }) => /Waiting .* at the throttle "upserts"/.test(message)));

    if (relief === "a cancel") await before.jobs.cancel(greedy.id);
    else await open(100_000).startWorker();

    expect((await before.reached((await before.enqueue(job, 1)).id, "succeeded")).attempts).toHaveLength(1);
  });

  test("a spent bucket outlives its workers, and holds up no other job type", async () => {
    const rare = defineJob({ name: "rare", rate: { limit: 1, per: "1h" }, priority: 1, run() {} });
    const free = defineJob({ name: "free", run() {} });
    const warden = openWarden(await store.create(), { jobs: [rare, free] });
    const [first, second] = await warden.enqueueMany(rare, [1, 2]);
    const worker = await warden.startWorker();
    await warden.reached(first.id, "succeeded");
    await worker.stop();
    const { id } = await warden.enqueue(free);

    await warden.startWorker();

    await warden.reached(id, "succeeded");
    expect((await warden.getJob(second.id)).attempts).toEqual([]);
  });

  test("a bucket from the future does not stall, after the database's clock was set back", async () => {
    const job = defineJob({ name: "call", rate: { limit: 5, per: "1s" }, run() {} });
    const database = await store.create();
    const warden = openWarden(database, { jobs: [job] });
    const { id } = await warden.enqueue(job);
    await database.query(`insert into jobwarden.gates (key, empty_at) values ('job call', ${Date.now() + 3_600_000})`);

    await warden.startWorker();

    expect((await warden.reached(id, "succeeded")).attempts).toHaveLength(1);
  });
});

// A worker excuses its own stalls, but a PostgreSQL that is slow to answer would use up so short a timeout.
describeSqlite("a throttle", (store) => {
  test("a long wait at it is not being stuck", async () => {
    const job = defineJob({
      name: "import",
      onStuck: "review",
      timeouts: { progress: "1500ms" },
      run: (_, ctx) => ctx.throttle("upserts", 26),
    });
    const warden = openWarden(await store.create(), { jobs: [job], throttles: { upserts: { limit: 10, per: "1s" } } });
    const { id } = await warden.enqueue(job);

    await warden.startWorker();

    const ended = await warden.reached(id, (each) => each.endedAt);
    expect(outcomesOf(ended)).toEqual(["succeeded"]);
    expect(Date.parse(ended.endedAt) - Date.parse(ended.attempts[0].startedAt)).toBeGreaterThan(2_400);
  });
});
