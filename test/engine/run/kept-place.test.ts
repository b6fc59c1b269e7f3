import { expect, test } from "vitest";
import { defineJob } from "../../../src/index.js";
import { describeStores } from "../../support/databases.js";
import { gate, until } from "../../support/wait.js";
import { alertsOf, kit } from "../../testing/kit.js";
import { watchedFor } from "../recover/scene.js";
import { never, openWarden, outcomesOf } from "../wardens.js";
import { enqueueElsewhere, runJob, spawnWorker } from "./steps/workers.js";

describeStores("a timed-out handler that does not return", (store) => {
  async function scene(limits) {
    const hold = gate();
    const runs = [];
    const job = defineJob({
      name: "payout",
      ...limits,
      retry: { backoff: [0] },
      timeouts: { hard: "1s" },
      run: (input) => runs.push(input) === 1 && hold.promise,
    });
    const database = await store.create();
    const warden = openWarden(database, { jobs: [job], workerTimeout: "3s" });
    const { id } = await warden.enqueue(job, "a");
    const worker = await warden.startWorker({ concurrency: 1 });
    const alert = await until(() => warden.alerts.find(({ data }) => data.rule === "stuck"));
    return { database, warden, worker, job, id, runs, hold, alert };
  }

  test("keeps its place under the job's cap on every worker until it does, and the alert says so", async () => {
    const { database, warden, job, id, runs, hold, alert } = await scene({ concurrency: 1 });
    expect(alert.data.systemAction).toMatch(new RegExp(`keeps its place.*jobs restart ${id}`));
    const next = await warden.enqueue(job, "b");
    await warden.startWorker();
    await database.query("update jobwarden.jobs set started_at = started_at - 60000");
    await watchedFor(database, 200);
    expect(runs).toEqual(["a"]);
    expect(await warden.getJob(id)).toMatchObject({ state: "running", health: "stuck" });

    hold.open();
    expect(outcomesOf(await warden.reached(id, "succeeded"))).toEqual(["timed-out", "succeeded"]);
    await warden.reached(next.id, "succeeded");
    await until(() => warden.alerts.some(({ type }) => type === "incident.resolved"));
  });

  test("holds only its own key, and gives the place up when a person restarts it", async () => {
    const { warden, job, id, runs } = await scene({ perKey: { key: (input) => input } });
    const [same, other] = await warden.enqueueMany(job, ["a", "b"]);
    await warden.reached(other.id, "succeeded");
    expect(runs).toEqual(["a", "b"]);

    await warden.jobs.restart(id);
    await warden.reached(id, "succeeded");
    await warden.reached(same.id, "succeeded");
  });

  test("keeps it too for a step that has timed out and goes on", async () => {
    const hold = gate();
    const run = (_, ctx) => ctx.attempt > 1 || ctx.step("Pay", () => hold.promise, { timeout: 20 });
    const { warden, id } = await runJob(await store.create(), { concurrency: 1, run }, { workerTimeout: "3s" });
    await until(() => warden.alerts.some(({ data }) => data.rule === "stuck"));
    expect(outcomesOf(await warden.getJob(id))).toEqual([null]);

    hold.open();
    expect(outcomesOf(await warden.reached(id, "succeeded"))).toEqual(["timed-out", "succeeded"]);
  });

  test("gives the place up when its worker stops", async () => {
    const { warden, worker, id } = await scene({ concurrency: 1 });
    await worker.stop({ timeout: 0 });
    expect(await warden.getJob(id)).toMatchObject({
      state: "queued",
      attempts: [{ outcome: "timed-out", abandoned: true }],
    });
  });

  test("is announced by a watchdog when its worker cannot tell, and rescued once that worker is lost", async () => {
    const database = await store.create();
    const id = await enqueueElsewhere(database);
    const members = 'concurrency: 1, run: () => say("hanging") ?? never()';
    const worker = spawnWorker(database, members, { workerTimeout: "1h" });
    await worker.said("hanging");
    await worker.freeze({ lease: "holds" });
    await database.query("update jobwarden.jobs set started_at = started_at - 7200000");
    const warden = openWarden(database);
    await warden.startWatchdog();
    await until(async () => (await warden.incidents.list()).some(({ rule }) => rule === "stuck"));
    expect(await warden.getJob(id)).toMatchObject({ state: "running" });

    worker.kill("SIGKILL");
    await worker.died();
    expect(outcomesOf(await warden.reached(id, "queued"))).toEqual(["lost"]);
  });
});

test("in the test kit too a timed-out handler keeps its place, until its job is cancelled", async () => {
  const job = defineJob({
    name: "payout",
    concurrency: 1,
    onStuck: "review",
    timeouts: { progress: "1m" },
    run: (input) => input === "hangs" && never(),
  });
  const warden = await kit({ jobs: [job] }, { hangsAfter: 20 });
  const [first, second] = await warden.enqueueMany(job, ["hangs", "waits"]);
  await warden.advance("5m");
  expect(alertsOf(warden)).toMatchObject([["incident.opened", "stuck", expect.any(Number)]]);
  expect(await warden.getJob(second.id)).toMatchObject({ state: "queued" });

  await warden.jobs.cancel(first.id);
  await warden.drain();
  expect(await warden.getJob(second.id)).toMatchObject({ state: "succeeded" });
});
