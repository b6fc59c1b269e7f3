import { createRequire } from "node:module";
import { expect, test } from "vitest";
import { defineJob } from "../../../src/index.js";
import { describePostgres, describeSqlite, describeStores } from "../../support/databases.js";
import { spawnNode } from "../../support/processes.js";
import { startProxy } from "../../support/proxy.js";
import { until } from "../../support/wait.js";
import { freeze } from "../recover/scene.js";
import { openWarden, outcomesOf } from "../wardens.js";
import { createSite, logsOf, shortLease, WORKER_TIMEOUT_MS } from "./site.js";

describeStores("a busy event loop", (store) => {
  test("a job that burns CPU for three worker timeouts runs once, beside a second worker", async () => {
    const site = createSite(
      await store.create(),
      `{ name: "burn", run: (_, ctx) => ctx.step("Crunch", () => {
        mark("burn");
        for (const end = Date.now() + ${3 * WORKER_TIMEOUT_MS}; Date.now() < end; );
        spin(() => isOpen("burn"));
      }) }`,
      shortLease,
    );
    const workers = await Promise.all([site.run("work"), site.run("work")]);
    const id = await site.add("burn");
    const pid = await site.marked("burn");
    const busy = workers.find((worker) => worker.pid === pid);
    const row = async () => (await site.workers()).find((worker) => worker.pid === pid);
    const reports = () => busy.stderr().match(/event loop blocked.*running burn.*/g);

    await until(reports);
    const reportedAt = Date.now();
    await until(async () => Number((await row()).renewed_at) > reportedAt + WORKER_TIMEOUT_MS);
    expect((await row()).blocked_since).not.toBeNull();
    site.open("burn");

    expect(outcomesOf(await site.reached(id, "succeeded"))).toEqual(["succeeded"]);
    expect(site.marks("burn")).toHaveLength(1);
    expect(reports()).toEqual([expect.stringContaining(`burn ${id} at "Crunch"`)]);
    const line = await until(() => logsOf(busy).find(({ msg }) => /^Event loop blocked.*running burn/.test(msg)));
    expect(line.jobs).toEqual([{ id, name: "burn", step: "Crunch" }]);
    expect(line.durationMs).toBeGreaterThan(2 * WORKER_TIMEOUT_MS);
    await until(async () => (await row()).blocked_since === null);
  });

  test("a job that runs, or is delayed, for five worker timeouts is neither restarted nor started early", async () => {
    const longMs = 5 * WORKER_TIMEOUT_MS;
    const site = createSite(
      await store.create(),
      `{ name: "long", async run() { mark("long"); await sleep(${longMs}); } }, { name: "late", run: () => mark("late") }`,
      shortLease,
    );
    await Promise.all([site.run("work"), site.run("work")]);

    const ids = [await site.add("long"), await site.add("late", {}, { delay: longMs })];
    const enqueued = await site.getJob(ids[1]);
    const [long, late] = await Promise.all(ids.map((id) => site.reached(id, "succeeded")));

    expect([...outcomesOf(long), ...outcomesOf(late)]).toEqual(["succeeded", "succeeded"]);
    expect([...site.marks("long"), ...site.marks("late")]).toHaveLength(2);
    expect(Date.parse(late.attempts[0].startedAt)).toBeGreaterThanOrEqual(Date.parse(enqueued.runAt));
  });

  test("work exits with one line when it is blocked past a hard timeout", async () => {
    const endless = `{ name: "endless", timeouts: { hard: "1s" }, run() { for (;;); } }`;
    const site = createSite(await store.create(), endless, { config: 'workerTimeout: "3s"' });
    const worker = await site.run("work");

    await site.add("endless");

    expect(await worker.exited).toEqual({ code: 1, signal: null });
    expect(worker.stderr().trim().split("\n").at(-1)).toMatch(
      /^jobwarden: event loop blocked .*past the hard timeout of endless \(1 s\).*Exiting/,
    );
  });

  test("an embedded worker stays up while blocked, and a watchdog takes its job at the hard timeout", async () => {
    const site = createSite(
      await store.create(),
      `{ name: "endless", retry: "none", timeouts: { hard: "3s" }, run: (_, ctx) => ctx.step("Parse", () => spin()) }`,
      { config: 'workerTimeout: "4s"' },
    );
    const worker = await site.embed();
    await site.watch({ checkEvery: 250 });

    const job = await site.reached(await site.add("endless"), "dead");

    expect(job.attempts).toMatchObject([{ outcome: "timed-out", abandoned: true, error: { step: "Parse" } }]);
    expect(await site.workers()).toMatchObject([{ pid: worker.pid, state: "live" }]);
    await until(() => worker.stderr().includes("event loop blocked"));
  });
});

describePostgres("the lease thread", (store) => {
  test("short blocks with hardly a turn between them cost no lease", async () => {
    const site = createSite(
      await store.create(),
      `{ name: "choppy", async run() {
        for (let turn = 0; turn < 14 || !isOpen("choppy"); turn++) {
          const end = Date.now() + ${WORKER_TIMEOUT_MS * 0.24};
          spin(() => Date.now() > end);
          await new Promise(setImmediate);
        }
      } }`,
      shortLease,
    );
    await Promise.all([site.run("work"), site.watch({ checkEvery: "2s" })]);
    const id = await site.add("choppy");

    // No one block is long enough for the thread to stand in.
    await until(async () => (await site.workers())[0].blocked_since !== null);
    site.open("choppy");

    expect(outcomesOf(await site.reached(id, "succeeded"))).toEqual(["succeeded"]);
  });

  const pool = (database, more: string) =>
    `{ database: new (await import(${JSON.stringify(createRequire(import.meta.url).resolve("pg"))})).default.Pool({
      connectionString: ${JSON.stringify(database.url)}, ${more} }) }`;

  test("it renews with the settings of a Pool", async () => {
    const database = await store.create();
    const site = createSite(database, `{ name: "block", run: () => spin() }`, shortLease);
    await site.embed("{}", pool(database, "log() {}"));

    await site.add("block");

    await until(async () => (await site.workers())[0].blocked_since !== null);
  });

  test("with a password function the main loop renews alone, and says why once", async () => {
    const database = await store.create();
    const site = createSite(database, `{ name: "quick", run() {} }`, shortLease);
    const worker = await site.embed("{}", pool(database, "password: () => 'hunter2'"));

    await site.reached(await site.add("quick"), "succeeded");

    expect(await until(async () => (await site.workers())[0].thread_fault)).toContain('"password" holds a function');
    await until(() => logsOf(worker).some(({ msg }) => msg.includes("lease thread")));
    expect(logsOf(worker).filter(({ msg }) => msg.includes("lease thread"))).toHaveLength(1);
  });

  test("when it cannot connect, the reason is logged and stored", async () => {
    const database = await store.create();
    const proxy = await startProxy(database.url);
    const site = createSite(
      database,
      `{ name: "block", async run() { mark("block"); await opened("cut"); spin(() => isOpen("block")); } }`,
      shortLease,
    );
    const worker = await site.embed("{}", JSON.stringify({ database: proxy.url }));
    await site.add("block");
    await site.marked("block");

    proxy.cut();
    site.open("cut");
    await until(() => worker.stderr().includes("Its lease is not being renewed"));
    site.open("block");
    await until(() => worker.stdout().includes("The lease thread cannot renew"));
    // A later renewal by the thread would clear the fault.
    await database.query("alter table jobwarden.workers add check (blocked_since is null) not valid");
    proxy.restore();

    await until(async () => (await site.workers()).some((each) => each.thread_fault));
  });
});

describeSqlite("a blocked worker", (store) => {
  test("a frozen process is lost, not blocked, and its thread serves the new id", async () => {
    const database = await store.create();
    const site = createSite(database, `{ name: "block", run: () => spin() }`, shortLease);
    const worker = await site.run("work");

    await freeze(store, database, worker);
    const watchdog = await site.watch();
    await until(async () => (await site.workers())[0].state === "lost");
    await watchdog.stop();
    worker.kill("SIGCONT");
    await until(async () => (await site.workers()).length === 2);
    expect(worker.stderr()).not.toContain("blocked");

    await site.add("block");
    await until(async () => (await site.workers())[1].blocked_since !== null);
  });

  test("time in which the loop stood still does not make a job stuck when it wakes", async () => {
    const site = createSite(
      await store.create(),
      `{ name: "block", onStuck: "retry", timeouts: { progress: "3s" }, async run() {
        const end = Date.now() + 3_300;
        spin(() => Date.now() > end);
        await sleep(200);
      } }`,
    );
    await site.run("work");

    expect(outcomesOf(await site.reached(await site.add("block"), "succeeded"))).toEqual(["succeeded"]);
  });

  test("the deadline of a job that has ended is no reason to exit", async () => {
    const site = createSite(
      await store.create(),
      `{ name: "brief", timeouts: { hard: "500ms" }, run() {} }, { name: "block", run: () => spin() }`,
      shortLease,
    );
    const worker = await site.run("work");
    await site.reached(await site.add("brief"), "succeeded");
    await site.add("block");

    await until(() => /event loop blocked.*running block/.test(worker.stderr()));

    expect(worker.stderr()).not.toContain("Exiting");
  });

  test("exitWhenBlocked ends a process that is blocked in native code", async () => {
    const site = createSite(
      await store.create(),
      `{ name: "native", timeouts: { hard: "500ms" }, run: () => execFileSync("sh", ["-c", "while kill -0 $PPID; do sleep 0.1; done"]) }`,
      { config: 'workerTimeout: "3s"', before: 'import { execFileSync } from "node:child_process";' },
    );
    const worker = await site.embed("{ exitWhenBlocked: true }");

    await site.add("native");

    expect((await worker.exited).signal).toBe("SIGKILL");
    expect(worker.stderr()).toContain("past the hard timeout of native");
  });

  test("a process ends by itself once its warden is closed", async () => {
    const { options } = createSite(await store.create(), `{ name: "quick", isolation: "process", run() {} }`);
    const script = spawnNode(
      `import { createWarden } from "jobwarden";
      import config from "./jobwarden.config.mjs";
      const warden = createWarden(config);
      await warden.startWorker({ configFile: new URL("./jobwarden.config.mjs", import.meta.url) });
      await warden.close();`,
      options,
    );

    expect({ ...(await script.exited), said: script.stdout() + script.stderr() }).toMatchObject({ code: 0, said: "" });
  });
});

test("a database in memory works without the thread's renewals", async () => {
  const job = defineJob({ name: "quick", run() {} });
  const warden = openWarden("sqlite::memory:", { jobs: [job] });
  await warden.startWorker();

  await warden.reached((await warden.enqueue(job, {})).id, "succeeded");

  expect(warden.logs.filter(({ message }) => message.includes("a database in memory"))).toHaveLength(1);
});
