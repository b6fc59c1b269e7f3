import pg from "pg";
import { expect, onTestFinished, test } from "vitest";
import { defineJob, QueueFullError } from "../../../src/index.js";
import { describePostgres } from "../../support/databases.js";
import { until } from "../../support/wait.js";
import { numbers, openQueue, refusal, waitingJobs } from "./queues.js";

async function begin(database, level = "read committed") {
  const client = new pg.Client({ connectionString: database.url });
  await client.connect();
  onTestFinished(() => client.end());
  await client.query(`begin isolation level ${level}; select 1`);
  return client;
}

describePostgres("a limited queue and a caller's transaction", (store) => {
  test("a refusal comes at once, leaves the transaction usable, and is on record after a rollback", async () => {
    const database = await store.create();
    const warden = openQueue(database, { maxDepth: 2, whenFull: "wait", waitTimeout: "1h" });
    const tx = await begin(database);
    await warden.enqueue("work", 0, { tx });

    await expect(warden.enqueueMany("work", [1, 2], { tx })).rejects.toThrow(QueueFullError);

    expect((await tx.query("select count(*)::int as n from jobwarden.jobs")).rows).toEqual([{ n: 1 }]);
    await tx.query("rollback");
    expect(await database.query("select fate, jobs::int from jobwarden.overflows")).toEqual([
      { fate: "refused", jobs: 2 },
    ]);
    await warden.enqueueMany("work", [1, 2]);
  });

  test("an open transaction holds up only that queue's producers, who then count its jobs", async () => {
    const database = await store.create();
    const parent = defineJob({ name: "parent", retry: "none", run: (_, ctx) => ctx.enqueue("work", 0) });
    const warden = openQueue(database, { maxDepth: 2 }, { jobs: [parent, defineJob({ name: "other", run() {} })] });
    const earlier = await warden.enqueue("work", "earlier");
    const tx = await begin(database);
    await warden.enqueue("work", "held", { tx, delay: "1h" });
    const calls = Promise.all(numbers(50).map((number) => refusal(warden.enqueue("work", number, { delay: "1h" }))));
    const parents = await warden.enqueueMany(parent, numbers(4));

    await warden.startWorker({ concurrency: 10 });
    await warden.reached(earlier.id, "succeeded");
    await warden.reached((await warden.enqueue("other", 0)).id, "succeeded");
    await warden.enqueue("work", "held too", { tx, delay: "1h" });
    await tx.query("commit");

    expect(new Set((await calls).map((error) => error?.name))).toEqual(new Set(["QueueFullError"]));
    for (const { id } of parents) await warden.reached(id, "dead");
    expect(await waitingJobs(database)).toBe(2);
  });

  test("a producer that cannot get its turn is told why", async () => {
    const database = await store.create();
    const warden = openQueue(database, { maxDepth: 5 });
    await warden.enqueue("work", 0, { tx: await begin(database) });

    await expect(warden.enqueue("work", 1)).rejects.toThrow(
      'Another transaction has enqueued into the limited queue "heavy" and is still open.',
    );
  });

  test("a snapshot that is too old to count from cannot overfill the queue", async () => {
    const database = await store.create();
    const warden = openQueue(database, { maxDepth: 2 });
    await warden.enqueue("work", 0);
    const tx = await begin(database, "repeatable read");
    await warden.enqueue("work", 1);

    expect(await refusal(warden.enqueue("work", 2, { tx }))).toMatchObject({ code: "40001" });
  });

  test("counting and dropping read none of another queue's jobs", async () => {
    const database = await store.create();
    const limits = { maxDepth: 200, whenFull: "drop-oldest" };
    const warden = openQueue(database, limits, { jobs: [defineJob({ name: "other" })] });
    await warden.enqueueMany("other", numbers(10_000));
    await warden.enqueueMany("work", numbers(200));
    await database.query("analyze jobwarden.jobs");
    const tx = await begin(database);

    await warden.enqueue("work", 0, { tx });

    const { rows } = await tx.query(
      "select (seq_tup_read + idx_tup_fetch)::int as read from pg_stat_xact_user_tables where relname = 'jobs'",
    );
    expect(rows[0].read).toBeLessThan(1_000);
  });

  test("a job that a transaction dropped is back after a rollback", async () => {
    const database = await store.create();
    const warden = openQueue(database, { maxDepth: 1, whenFull: "drop-oldest" });
    const { id } = await warden.enqueue("work", 0);
    const tx = await begin(database);
    await warden.enqueue("work", 1, { tx });
    await warden.startWorker();

    await tx.query("rollback");

    await until(async () => (await warden.getJob(id)).state === "succeeded");
    expect(await database.query("select * from jobwarden.overflows")).toEqual([]);
  });
});
