import { setTimeout as sleep } from "node:timers/promises";
import { expect, it } from "vitest";
import { WRITE_ALLOWANCE_MS } from "../../../../src/engine/recover/rescue.js";
import { defineJob } from "../../../../src/index.js";
import { describePostgres, describeStores } from "../../../support/databases.js";
import { startProxy } from "../../../support/proxy.js";
import { gate, until } from "../../../support/wait.js";
import { skippableClock } from "../../recover/clock.js";
import { aborted, openWarden, outcomesOf } from "../../wardens.js";
import { enqueueElsewhere, runJob, spawnWorker } from "./workers.js";

const hangInExport = `run: (_, ctx) => ctx.step("Export", () => say("hanging") ?? never())`;

/** Node's timers can fire a little early. */
const ALLOWED_MS = WRITE_ALLOWANCE_MS - 100;

/** A server that is younger than the worker timeout counts as just restarted, and no job is judged until then. */
async function steadyDatabase(store) {
  const database = await store.create();
  const steady = "select 1 where now() - pg_postmaster_start_time() > '16s'";
  if (store.kind === "postgres") await until(async () => (await database.query(steady)).length > 0);
  return database;
}

describeStores("timeouts", (store) => {
  it("past the soft timeout a job is slow, and goes on to succeed", async () => {
    const hold = gate();
    const { warden, id } = await runJob(await store.create(), { timeouts: { soft: 50 }, run: () => hold.promise });
    await warden.reached(id, (job) => job.health === "slow");
    hold.open();
    expect(outcomesOf(await warden.reached(id, "succeeded"))).toEqual(["succeeded"]);
  });

  it("by default a stuck job is left running, and is healthy when it moves again", async () => {
    const [go, end] = [gate(), gate()];
    const { warden, id } = await runJob(await store.create(), {
      timeouts: { progress: 500 },
      async run(_, ctx) {
        await go.promise;
        const beating = setInterval(ctx.heartbeat, 20);
        await end.promise.finally(() => clearInterval(beating));
        return ctx.signal.aborted;
      },
    });
    await warden.reached(id, (job) => job.health === "stuck");
    go.open();
    await warden.reached(id, (job) => job.health === "ok");
    end.open();
    expect(await warden.reached(id, "succeeded")).toMatchObject({ result: false, attempts: [{ number: 1 }] });
  });

  it.for([
    ["retry", { state: "succeeded" }],
    ["review", { state: "dead", deadReason: "review" }],
  ])("onStuck: %s aborts a stuck job", async ([onStuck, end]) => {
    const { warden, id } = await runJob(await store.create(), {
      timeouts: { progress: 500 },
      onStuck,
      run: (_, ctx) => ctx.attempt > 1 || ctx.step("Export", ({ signal }) => aborted(signal)),
    });
    const job = await warden.reached(id, (job) => job.endedAt);
    expect(job).toMatchObject(end);
    expect(job.attempts[0]).toMatchObject({
      outcome: "timed-out",
      abandoned: false,
      error: { type: "StuckError", step: "Export", message: "The job made no progress for 500 ms." },
    });
  });

  it("a job that keeps moving outlives its progress timeout, and the hard timeout aborts it", async () => {
    const reasons = [];
    const { warden, id } = await runJob(await store.create(), {
      retry: "none",
      timeouts: { progress: 300, hard: 900 },
      onStuck: "review",
      async run(_, { signal, progress }) {
        for (let done = 0; !signal.aborted; done++) await sleep(5).then(() => progress({ done }));
        reasons.push(signal.reason.name);
      },
    });
    expect((await warden.reached(id, "dead")).attempts).toMatchObject([
      { outcome: "timed-out", error: { class: "timeout", message: "The job ran past its hard timeout of 900 ms." } },
    ]);
    expect(reasons).toEqual(["TimeoutError"]);
  });

  it("a promise that never settles is stuck by progress, though its worker is alive", async () => {
    const database = await store.create();
    const id = await enqueueElsewhere(database);
    await spawnWorker(database, `timeouts: { progress: 200 }, ${hangInExport}`).said("hanging");
    const reader = openWarden(database);
    const job = await reader.reached(id, (job) => job.health === "stuck");
    expect([job.progress.step, outcomesOf(job)]).toEqual(["Export", [null]]);
    expect(await database.query("select state, suspect_until from jobwarden.workers")).toEqual([
      { state: "live", suspect_until: null },
    ]);
  });

  it("a handler that ignores its signal is fenced off and shown as abandoned, and the queue moves on", async () => {
    const database = await store.create();
    const [job, reader] = [defineJob({ name: "job" }), openWarden(database)];
    const hung = (await reader.enqueueMany(job, Array(10).fill("hang"))).map(({ id }) => id);
    const { id: next } = await reader.enqueue(job, "quick");
    const worker = spawnWorker(
      database,
      `retry: "none", timeouts: { hard: 500 }, async run(input, ctx) {
        if (input === "quick") return;
        globalThis.wake ??= woken();
        await wake;
        await ctx.step("Late", () => say("ran late")).catch((error) => say("refused: " + error.name));
      }`,
      { workerTimeout: "3s" },
    );
    await reader.reached(next, "succeeded");
    for (const id of hung) await reader.reached(id, "dead");
    worker.kill("SIGCONT");
    await worker.said("refused: TimeoutError");

    expect(worker.stdout()).not.toContain("ran late");
    expect(await reader.getJob(hung[0])).toMatchObject({
      state: "dead",
      steps: [],
      attempts: [{ outcome: "timed-out", abandoned: true }],
    });
  });

  it.for([
    ["hard", `timeouts: { progress: "1h", hard: "1h" }`, "queued", "TimeoutError"],
    ["progress", `timeouts: { progress: "1h", hard: "9h" }, onStuck: "retry"`, "queued", "StuckError"],
    ["review", `timeouts: { progress: "1h", hard: "9h" }, onStuck: "review"`, "dead", "StuckError"],
  ])("a watchdog without the code enforces a stored deadline (%s)", async ([, options, state, type]) => {
    const database = await store.create();
    const id = await enqueueElsewhere(database);
    const worker = spawnWorker(database, `${options}, ${hangInExport}`, { workerTimeout: "1h" });
    await worker.said("hanging");
    await worker.freeze({ lease: "holds" });
    const warden = openWarden(database);
    expect((await warden.getJob(id)).health).toBe("ok");
    await database.query(
      "update jobwarden.jobs set started_at = started_at - $1, moved_at = moved_at - $1",
      [7_200_000],
    );
    expect((await warden.getJob(id)).health).toBe("stuck");

    await warden.startWatchdog();
    expect((await warden.reached(id, state)).attempts).toMatchObject([
      { outcome: "timed-out", abandoned: true, error: { type, step: "Export" } },
    ]);
  });

  it("a process that was held up lets its own jobs write their progress before it judges them", async () => {
    const database = await steadyDatabase(store);
    const reader = openWarden(database);
    const [moving, silent] = await reader.enqueueMany(defineJob({ name: "job" }), ["moving", "silent"]);
    const worker = spawnWorker(
      database,
      `timeouts: { progress: "1h", hard: "9h" }, onStuck: "review", async run(input, ctx) {
        await Promise.all([woken(), say(input)]);
        if (input === "silent") await never();
        ctx.heartbeat();
      }`,
    );
    await Promise.all([worker.said("moving"), worker.said("silent")]);
    await worker.freeze({ lease: "holds" });
    const wakeAt = Date.now() + WRITE_ALLOWANCE_MS + 200;
    await database.query("update jobwarden.jobs set moved_at = moved_at - $1", [7_200_000]);
    await until(() => Date.now() > wakeAt);
    worker.kill("SIGCONT");

    expect(Date.parse((await reader.reached(silent.id, "dead")).endedAt) - wakeAt).toBeGreaterThan(ALLOWED_MS);
    expect(outcomesOf(await reader.reached(moving.id, (job) => job.endedAt))).toEqual(["succeeded"]);
  });

  it("with no process alive, the job of a killed worker reads as stuck, with the handler's last sign", async () => {
    const database = await store.create();
    const id = await enqueueElsewhere(database);
    await spawnWorker(database, `run: (_, ctx) => ctx.step("Export", crash)`).died();
    const job = await openWarden(database).reached(id, (job) => job.health === "stuck");
    expect([job.state, job.lastHeartbeatAt]).toEqual(["running", job.progress.at]);
  });
});

describePostgres("timeouts", (store) => {
  it("a process that was held up in the middle of a check gives its jobs as long to write their progress", async () => {
    const database = await steadyDatabase(store);
    const proxy = await startProxy(database.url);
    const [started, skip] = [gate(), skippableClock()];
    const { warden, id } = await runJob(proxy, {
      timeouts: { progress: "1h", hard: "9h" },
      onStuck: "review",
      run: (_, { signal }) => started.open() ?? aborted(signal),
    });
    await started.promise;
    const release = await proxy.holdReplyTo(/update jobwarden\.task_locks.*watchdog/s);
    await database.query("update jobwarden.jobs set moved_at = moved_at - $1", [7_200_000]);
    skip(WRITE_ALLOWANCE_MS + 200);
    const wakeAt = Date.now();
    release();

    expect(Date.parse((await warden.reached(id, "dead")).endedAt) - wakeAt).toBeGreaterThan(ALLOWED_MS);
  });
});
