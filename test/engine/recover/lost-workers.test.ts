import { expect, it } from "vitest";
import { defineJob } from "../../../src/index.js";
import { describeStores } from "../../support/databases.js";
import { until } from "../../support/wait.js";
import { openWarden, outcomesOf } from "../wardens.js";
import { count, expireLease, freeze, heldJob, quickRetry, spawnWarden, watchedFor } from "./scene.js";

const retry = JSON.stringify(quickRetry);

describeStores("lost workers", (store) => {
  it("a worker that wakes after the takeover changes nothing, and goes on under a new id", async () => {
    const database = await store.create();
    const { job, finish, started } = heldJob({ retry: quickRetry }, () => "from the successor");
    const successor = openWarden(database, { jobs: [job] });
    const lateWrites = ["return", "throw", "dismiss", "snooze", "step", "progress", "enqueue"];
    const ids = (await successor.enqueueMany(job, lateWrites)).map(({ id }) => id);
    const sleeper = spawnWarden(database, {
      first: 'const woken = signalled("SIGCONT");',
      jobs: `[{ name: "own", run() {} }, { name: "held", retry: ${retry}, async run(late, ctx) {
        say(late);
        await woken;
        if (late === "throw") throw new TypeError("late");
        if (late === "dismiss") return ctx.dismiss("late");
        if (late === "snooze") return ctx.snooze("1h");
        if (late === "step") await ctx.step("Late", () => "late");
        if (late === "progress") ctx.progress({ done: 1, total: 2, checkpoint: "late" });
        if (late === "enqueue") await ctx.enqueue("own");
        return "late";
      } }]`,
      main: "await warden.startWorker({ concurrency: 7 });",
    });
    await until(() => sleeper.sayings().length === ids.length);
    await freeze(store, database, sleeper);
    await expireLease(database, sleeper);
    await successor.startWorker({ concurrency: 7 });
    await started(ids.length);

    sleeper.kill("SIGCONT");
    await until(() => sleeper.stdout().match(/"outcome":"fenced"/g)?.length === ids.length);
    finish();
    for (const id of ids) {
      const done = await successor.reached(id, "succeeded");
      expect(outcomesOf(done)).toEqual(["lost", "succeeded"]);
      expect(done).toMatchObject({ result: "from the successor", steps: [], progress: null });
    }
    expect(await successor.jobs.list({ name: "own" })).toEqual([]);
    expect(await count(database, "jobwarden.journal")).toBe(0);

    const { id } = await successor.enqueue(defineJob({ name: "own" }));
    const [{ worker }] = (await successor.reached(id, "succeeded")).attempts.slice(-1);
    expect(worker).toContain(`-${sleeper.pid}-`);
    expect(worker).not.toBe((await successor.getJob(ids[0])).attempts[0].worker);
  });

  it("a job that kills its process spends an attempt each time, and ends as a dead letter", async () => {
    const database = await store.create();
    const warden = openWarden(database);
    await warden.startWatchdog();
    const { id } = await warden.enqueue(defineJob({ name: "killer" }));
    for (let attempt = 1; attempt <= 3; attempt++) {
      const worker = spawnWarden(database, {
        jobs: `[{ name: "killer", retry: { ...${retry}, maxAttempts: 3 }, run: () => process.kill(process.pid, "SIGKILL") }]`,
      });
      expect((await worker.exited).signal).toBe("SIGKILL");
      await expireLease(database, worker);
    }

    const dead = await warden.reached(id, "dead");
    expect(dead.deadReason).toBe("exhausted");
    expect(dead.attempts.map(({ number, outcome, error }) => [number, outcome, error.type])).toEqual(
      [1, 2, 3].map((number) => [number, "lost", "WorkerLost"]),
    );
  });

  it("a worker claims only the jobs it knows, and rescues the others by their own policy", async () => {
    const database = await store.create();
    const mail = defineJob({ name: "mail", run() {} });
    const warden = openWarden(database, { jobs: [mail] });
    await warden.startWorker();
    const [again, once] = await Promise.all(["again", "once"].map((name) => warden.enqueue(defineJob({ name }))));
    const other = spawnWarden(database, {
      first: "const run = (_, ctx) => new Promise(() => say(ctx.id));",
      jobs: `[{ name: "again", retry: ${retry}, run }, { name: "once", retry: "none", run }]`,
    });
    await Promise.all([other.said(again.id), other.said(once.id)]);
    other.kill("SIGKILL");
    await other.exited;
    await expireLease(database, other);

    expect(outcomesOf(await warden.reached(once.id, "dead"))).toEqual(["lost"]);
    await warden.reached(again.id, "queued");
    await watchedFor(database, 100);
    await warden.reached((await warden.enqueue(mail)).id, "succeeded");
    expect(outcomesOf(await warden.getJob(again.id))).toEqual(["lost"]);
  });

  it("workers whose clocks are an hour off start, retry, rescue and prune by the database's", async () => {
    const database = await store.create();
    const { job, finish, started, runs } = heldJob({ timeouts: { hard: "30m" } });
    const config = { retention: { succeeded: "30m" } };
    const warden = openWarden(database, { jobs: [job], ...config });
    await warden.startWorker();
    const held = await warden.enqueue(job);
    await started();
    const before = Date.now();

    for (const [name, offset] of Object.entries({ ahead: 3_600_000, behind: -3_600_000 })) {
      spawnWarden(database, {
        config,
        first: `globalThis.Date = class extends Date {
          static now() { return super.now() + ${offset}; }
          constructor(...given) { super(...(given.length > 0 ? given : [Date.now()])); }
        };`,
        jobs: `[{ name: "${name}", retry: { ...${retry}, deadline: "30m" }, run(_, ctx) {
          if (ctx.attempt === 1) throw new TransientError("once");
        } }]`,
        main: `await warden.enqueue("${name}", "later", { delay: "30m" });
          await warden.enqueue("${name}", "now");
          await warden.startWorker();`,
      });
    }
    await until(async () => (await warden.jobs.list({ state: "succeeded" })).length === 2);
    await watchedFor(database, 700);

    const succeeded = await warden.jobs.list({ state: "succeeded" });
    expect(succeeded.map(outcomesOf)).toEqual(Array(2).fill(["failed", "succeeded"]));
    for (const { startedAt, endedAt } of succeeded.flatMap((each) => each.attempts)) {
      expect(Date.parse(startedAt)).toBeGreaterThanOrEqual(before - 1);
      expect(Date.parse(endedAt)).toBeLessThanOrEqual(Date.now() + 1);
    }
    const waiting = await warden.jobs.list({ state: "queued" });
    expect(waiting).toMatchObject(Array(2).fill({ input: "later", attempts: [] }));
    for (const { runAt } of waiting) expect(Math.floor((Date.parse(runAt) - before) / 60_000)).toBe(30);
    finish();
    expect(outcomesOf(await warden.reached(held.id, "succeeded"))).toEqual(["succeeded"]);
    expect(runs).toHaveLength(1);
  });
});
