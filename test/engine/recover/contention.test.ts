import { expect, it } from "vitest";
import { SCHEMA_VERSION } from "../../../src/engine/schema/migrations.js";
import { defineJob } from "../../../src/index.js";
import { describeSqlite, describeStores } from "../../support/databases.js";
import { until } from "../../support/wait.js";
import { openWarden } from "../wardens.js";
import { count, heldJob, spawnWarden, watchedFor } from "./scene.js";

/** Processes that run `main` at the same moment, once the test calls the function that this resolves to. */
async function lineUp(database, size, main) {
  const children = Array.from({ length: size }, () =>
    spawnWarden(database, {
      jobs: '[{ name: "mail", run() {} }]',
      main: `const alive = setInterval(() => {}, 1000);
        const go = signalled("SIGUSR2");
        say("ready");
        await go;
        clearInterval(alive);
        ${main}`,
    }),
  );
  await until(() => children.every((child) => child.sayings().includes("ready")), { timeout: 45_000 });
  return () => {
    for (const child of children) child.kill("SIGUSR2");
    return children;
  };
}

async function expectCleanExits(children) {
  const exits = await Promise.all(children.map(async (child) => [(await child.exited).code, child.stderr()]));
  expect(exits).toEqual(children.map(() => [0, ""]));
}

describeStores("contention", (store) => {
  it("ten processes that start on an empty database migrate it once", async () => {
    const database = await store.create({ bare: true });
    const go = await lineUp(database, 10, 'say((await warden.migrate()).from); await warden.enqueue("mail");');
    const children = go();

    await expectCleanExits(children);
    expect(children.filter((child) => child.sayings().includes("0"))).toHaveLength(1);
    expect(await count(database, "jobwarden.migrations")).toBe(SCHEMA_VERSION);
    expect(await count(database, "jobwarden.jobs")).toBe(10);
  });

  it("a claim takes no more than it asked for when the statistics say that the table has one row", async () => {
    const database = await store.create();
    const { job, started, runs, finish } = heldJob();
    const warden = openWarden(database, { jobs: [job] });
    await warden.enqueue(job);
    if (store.kind === "postgres") await database.query("alter table jobwarden.jobs set (autovacuum_enabled = off)");
    await database.query("analyze jobwarden.jobs");
    await warden.enqueueMany(job, Array(2_000).fill(null));
    const worker = await warden.startWorker({ concurrency: 1 });
    await started();
    await watchedFor(database, 100);

    expect(await count(database, "jobwarden.jobs where attempts > 0")).toBe(1);
    expect(runs).toHaveLength(1);
    await Promise.all([worker.stop(), finish()]);
  });
});

describeSqlite("four writing processes", (store) => {
  it("wait out a long write lock with their event loops turning, and no write is refused", async () => {
    const database = await store.create();
    const warden = openWarden(database);
    await warden.enqueue(defineJob({ name: "mail" }));
    const go = await lineUp(
      database,
      4,
      `const writes = Promise.all([warden.startWorker(), warden.enqueue("mail")]);
      for (let turn = 0; turn < 100; turn++) await new Promise((resolve) => setTimeout(resolve, 10));
      say("turning");
      await writes;
      for (let more = 0; more < 49; more++) await warden.enqueue("mail");
      // An empty queue would not do: a worker that is stopping can still hand a job back.
      while ((await warden.jobs.list({ state: "succeeded", limit: 201 })).length < 201) {
        await new Promise((resolve) => setTimeout(resolve, 100));
      }
      await warden.close();`,
    );
    await database.query("begin immediate");
    const children = go();
    await Promise.all(children.map((child) => child.said("turning")));
    await database.query("commit");

    await expectCleanExits(children);
    expect(children.map((child) => child.stdout()).join("")).not.toMatch(/BUSY|locked|Could not/);
    await warden.close();
    expect(await count(database, "jobwarden.finished where state = 'succeeded' and attempts = 1")).toBe(201);
  });
});
