import { expect, test } from "vitest";
import { defineJob, webhook } from "../../../src/index.js";
import { hold, openWarden, refuse, scene } from "../../admin/scene.js";
import { describeStores } from "../../support/databases.js";
import { startHttp } from "../../support/servers.js";
import { until } from "../../support/wait.js";

describeStores("status", (store) => {
  test("an empty database is healthy", async () => {
    const warden = openWarden((await store.create({ bare: true })).url);
    expect(await warden.migrate()).toMatchObject({ from: 0 });
    expect(await warden.status()).toMatchObject({
      healthy: true,
      problems: [],
      database: { kind: store.kind },
      workers: [],
      queues: [],
      jobTypes: [],
      lastCheckAt: null,
    });
  });

  test("it counts waiting, due and running jobs for each queue, job type and worker", async () => {
    const { warden, enqueue, handle, runOne, reach } = await scene(store, { queue: "heavy" });
    handle(() => {});
    const done = await warden.getJob(await runOne());
    const held = hold();
    handle(() => held.promise);
    await warden.startWorker({ concurrency: 1 });
    const running = await reach(await enqueue({}, { key: "K" }), "running");
    await enqueue({}, { key: "K", onDuplicate: "replace" });
    await enqueue({}, { delay: "1h" });
    await enqueue({}, { runAt: new Date(0) });
    await until(async () => (await warden.status()).lastCheckAt);

    const status = await warden.status();
    const counts = { waiting: 3, due: 1, running: 1 };
    expect(status).toMatchObject({
      healthy: true,
      workers: [{ live: true, pid: process.pid, concurrency: 1, running: 1 }],
      queues: [{ name: "heavy", ...counts }],
      jobTypes: [{ name: "mail", queue: "heavy", workers: 1, ...counts, deadLetters: 0, lastTimeoutAt: null }],
    });
    expect(status.jobTypes[0]).toMatchObject({
      lastSuccessAt: done?.endedAt,
      lastRunAt: running.attempts[0]?.startedAt,
    });
    expect(status.queues[0]?.oldestDueAgeMs).toBeLessThan(60_000);
  });

  test("with every worker down, a process without the code still sees dead letters and unserved jobs", async () => {
    const { database, runMany, enqueue } = await scene(store, { name: "Dana's mail" });
    await runMany(2);
    await enqueue();
    await database.query("delete from jobwarden.definitions");
    const { healthy, problems } = await openWarden(database.url).status();
    expect(healthy).toBe(false);
    expect(problems[0]).toMatch(/has 1 due job, and no live worker runs it.*`jobwarden work`/);
    expect(problems[1]).toContain("has 2 dead letters");
    expect(problems[1]).toContain("`jobwarden dead requeue --name 'Dana'\\''s mail'`");
  });

  test("a job type that only history knows is listed", async () => {
    const other = defineJob({ name: "other", run: refuse });
    const { warden, database, runOne } = await scene(store, {}, { jobs: [other] });
    await warden.enqueue(other, {});
    await runOne();
    await database.query("delete from jobwarden.definitions");
    expect((await openWarden(database.url).status()).jobTypes).toMatchObject([
      { name: "mail", deadLetters: 1, lastRunAt: expect.any(String), lastSuccessAt: null },
      { name: "other", deadLetters: 1 },
    ]);
  });

  test("a job that stops moving needs attention, and is healthy once it moves again", async () => {
    const { warden, database, enqueue, handle, reach } = await scene(store);
    const held = hold();
    handle(() => held.promise);
    await warden.startWorker();
    const { id } = await reach(await enqueue(), "running");
    await database.query("update jobwarden.jobs set moved_at = moved_at - 600000");
    expect((await warden.status()).problems).toContain(
      `"mail" has 1 stuck job. See where and why with \`jobwarden why ${id}\`.`,
    );
    await database.query("update jobwarden.jobs set moved_at = moved_at + 600000");
    expect((await warden.getJob(id))?.health).toBe("ok");
  });

  test("a job whose worker's lease has run out is stuck before any watchdog looks", async () => {
    const { warden, database, enqueue, handle, reach } = await scene(
      store,
      {},
      { workerTimeout: "1h", checkEvery: "1h" },
    );
    const held = hold();
    handle(() => held.promise);
    await warden.startWorker();
    const { id } = await reach(await enqueue(), "running");
    await database.query("update jobwarden.workers set timeout_ms = 0");
    expect((await warden.getJob(id))?.health).toBe("stuck");
    expect(await warden.status()).toMatchObject({
      healthy: false,
      workers: [{ live: false }],
      jobTypes: [{ stuck: 1 }],
    });
    expect((await warden.why(id)).findings[0]?.facts.join()).toContain("stopped renewing its lease");
  });

  test("a timeout is remembered for its job type", async () => {
    const { warden, handle, runOne } = await scene(store, { timeouts: { hard: 20 }, retry: "none" });
    handle(
      (_, { signal }) =>
        new Promise((_resolve, reject) => signal.addEventListener("abort", () => reject(signal.reason))),
    );
    const job = await warden.getJob(await runOne());
    expect((await warden.status()).jobTypes[0]?.lastTimeoutAt).toBe(job?.attempts[0]?.endedAt);
  });

  test("alerts that cannot be delivered are the first problem", async () => {
    const receiver = await startHttp(() => ({ status: 500 }));
    const alerts = { channels: { oncall: webhook({ url: receiver.url }) }, groupWait: 0 };
    const { warden, enqueue } = await scene(store, {}, { alerts, checkEvery: 20 });
    await enqueue();
    await warden.startWorker();
    const problem = await until(async () => (await warden.status()).problems[0]?.match(/^The channel.*/)?.[0]);
    expect(problem).toMatch(/"oncall" has not received 1 alert.*500/);
  });
});
