import { expect, it } from "vitest";
import { defineJob } from "../../../src/index.js";
import { describePostgres, describeStores } from "../../support/databases.js";
import { startProxy } from "../../support/proxy.js";
import { gate, until } from "../../support/wait.js";
import { aborted, openWarden, outcomesOf } from "../wardens.js";
import { claimOf, complaints, heldJob, spawnWarden } from "./scene.js";

describeStores("stopping a worker", (store) => {
  it("running jobs finish, and no other is claimed meanwhile", async () => {
    const { job, finish, started } = heldJob();
    const warden = openWarden(await store.create(), { jobs: [job] });
    const [first, second] = await warden.enqueueMany(job, [1, 2]);
    const worker = await warden.startWorker({ concurrency: 1 });
    await started();

    const stopped = worker.stop();
    finish();
    await stopped;
    expect(await warden.getJob(first.id)).toMatchObject({ state: "succeeded" });
    expect(await warden.getJob(second.id)).toMatchObject({ state: "queued", attempts: [] });
    expect(complaints(warden)).toEqual([]);
  });

  it("on SIGTERM long jobs are aborted and handed back with no attempt spent, and the process exits by itself", async () => {
    const database = await store.create();
    const job = defineJob({ name: "long", run: (_, ctx) => ctx.attempt });
    const warden = openWarden(database, { jobs: [job] });
    const handed = await warden.enqueueMany(job, ["throws", "returns", "ignores"]);
    const child = spawnWarden(database, {
      config: { workerTimeout: "3s" },
      first: 'const terminated = signalled("SIGTERM");',
      jobs: `[{ name: "long", run: (reaction, { signal }) => new Promise((resolve, reject) => {
        say(reaction);
        if (reaction === "throws") signal.onabort = () => reject(signal.reason);
        if (reaction === "returns") signal.onabort = () => resolve("half done");
      }) }]`,
      main: `const worker = await warden.startWorker();
        await terminated;
        await worker.stop({ timeout: 50 });
        await warden.close();
        await new Promise(setImmediate);
        say(process.getActiveResourcesInfo().includes("Timeout") ? "a timer is left" : "no timer is left");`,
    });
    await until(() => child.sayings().length === 3);
    child.kill("SIGTERM");

    expect(await child.exited).toEqual({ code: 0, signal: null });
    expect(child.sayings().at(-1)).toBe("no timer is left");
    expect(await database.query("select state from jobwarden.workers")).toEqual([{ state: "stopped" }]);
    await warden.startWorker();
    const done = await Promise.all(handed.map(({ id }) => warden.reached(id, "succeeded")));
    expect(done.map(outcomesOf)).toEqual(Array(3).fill(["interrupted", "succeeded"]));
    expect(done.map((each) => each.result)).toEqual([1, 1, 1]);
    expect(done.map((each) => each.attempts[0].abandoned)).toEqual([false, false, true]);
  });

  it("a second stop with a shorter timeout brings the hand-back forward", async () => {
    const started = gate();
    const job = defineJob({ name: "long", run: (_, ctx) => started.open() ?? aborted(ctx.signal) });
    const warden = openWarden(await store.create(), { jobs: [job] });
    const worker = await warden.startWorker();
    const { id } = await warden.enqueue(job);
    await started.promise;

    await Promise.all([worker.stop({ timeout: "1h" }), worker.stop({ timeout: 0 })]);
    expect(await warden.getJob(id)).toMatchObject({ state: "queued", attempts: [{ outcome: "interrupted" }] });
  });

  it("workers that stop at any moment of a drain leave nothing running, and each job runs once", async () => {
    const runs = [];
    const job = defineJob({ name: "quick", retry: "none", run: (input) => void runs.push(input) });
    const warden = openWarden(await store.create(), { jobs: [job] });
    const inputs = Array.from({ length: 300 }, (_, index) => index);
    await warden.enqueueMany(job, inputs);

    for (let turns = 0; turns < 15; turns++) {
      const worker = await warden.startWorker({ concurrency: 5 });
      for (let turn = 0; turn < turns ** 2 / 4; turn++) await new Promise(setImmediate);
      await worker.stop();
      expect(await warden.jobs.list({ state: "running" })).toEqual([]);
    }
    await warden.startWorker({ concurrency: 50 });
    await until(async () => (await warden.jobs.list({ state: "succeeded", limit: 300 })).length === 300);
    expect(runs.toSorted((a, b) => a - b)).toEqual(inputs);
  });

  it("a process that only enqueues, and one that stops its worker, exit without closing the warden", async () => {
    const database = await store.create();
    const jobs = '[{ name: "mail", run: () => process.emit("ran") }]';
    const producer = spawnWarden(database, { jobs, main: 'await warden.enqueue("mail");' });
    const consumer = spawnWarden(database, {
      jobs,
      main: `const ran = signalled("ran");
        const worker = await warden.startWorker();
        await ran;
        await worker.stop();`,
    });

    expect(await Promise.all([producer.exited, consumer.exited])).toEqual(Array(2).fill({ code: 0, signal: null }));
    expect(await openWarden(database).jobs.list()).toMatchObject([{ state: "succeeded" }]);
  });
});

describePostgres("stopping a worker during a claim", (store) => {
  it.each(["arrives", "is lost"])("the job goes back unstarted when the reply %s", async (reply) => {
    const database = await store.create();
    const proxy = await startProxy(database.url);
    const { job, runs } = heldJob();
    const warden = openWarden(proxy, { jobs: [job] });
    const { id } = await warden.enqueue(job);
    const claimed = proxy.holdReplyTo(claimOf("held"));
    const worker = await warden.startWorker();
    const release = await claimed;
    expect(await warden.getJob(id)).toMatchObject({ state: "running" });

    const stopped = worker.stop();
    if (reply === "arrives") release();
    else release.lose();
    await stopped;
    expect(await warden.getJob(id)).toMatchObject({ state: "queued", attempts: [] });
    expect(await database.query("select attempts from jobwarden.jobs")).toEqual([{ attempts: 0 }]);
    expect(runs).toEqual([]);
  });
});
