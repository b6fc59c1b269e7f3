import { setTimeout as sleep } from "node:timers/promises";
import { expect, it } from "vitest";
import { aborted, openWarden, outcomesOf } from "../engine/wardens.js";
import { describeStores } from "../support/databases.js";
import { gate, until } from "../support/wait.js";
import { enqueueElsewhere, runJob, spawnWorker } from "./workers.js";

const hangInExport = `run: (_, ctx) => ctx.step("Export", () => say("hanging") ?? never())`;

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
    const hung = [];
    for (let slot = 0; slot < 10; slot++) hung.push(await enqueueElsewhere(database, "hang"));
    const next = await enqueueElsewhere(database, "quick");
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
    const reader = openWarden(database);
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
    const database = await store.create();
    const id = await enqueueElsewhere(database);
    const worker = spawnWorker(
      database,
      `timeouts: { progress: "1h", hard: "9h" }, onStuck: "review", async run(_, ctx) {
        await Promise.all([woken(), say("waiting")]);
        await new Promise((resolve) => setTimeout(resolve, 600));
        ctx.heartbeat();
      }`,
      { workerTimeout: "1h" },
    );
    await worker.said("waiting");
    await worker.freeze({ lease: "holds" });
    const wakeAt = Date.now() + 2_200;
    await database.query("update jobwarden.jobs set moved_at = moved_at - $1", [7_200_000]);
    await until(() => Date.now() > wakeAt);
    worker.kill("SIGCONT");
    expect(outcomesOf(await openWarden(database).reached(id, (job) => job.endedAt))).toEqual(["succeeded"]);
  });

  it("with no process alive, the job of a killed worker reads as stuck, with the handler's last sign", async () => {
    const database = await store.create();
    const id = await enqueueElsewhere(database);
    await spawnWorker(database, `run: (_, ctx) => ctx.step("Export", crash)`).died();
    const job = await openWarden(database).reached(id, (job) => job.health === "stuck");
    expect([job.state, job.lastHeartbeatAt]).toEqual(["running", job.progress.at]);
  });
});
