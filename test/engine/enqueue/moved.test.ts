import { expect, test } from "vitest";
import { defineJob, QueueFullError } from "../../../src/index.js";
import { describeStores } from "../../support/databases.js";
import { openWarden } from "../wardens.js";

describeStores("a job type that a deploy moves to another queue", (store) => {
  test("its waiting jobs count in the new queue, and no longer in the old", async () => {
    const database = await store.create();
    const queues = { old: { maxDepth: 3 }, new: { maxDepth: 4 } };
    const others = [defineJob({ name: "stays", queue: "old" }), defineJob({ name: "there", queue: "new" })];
    const deploy = (queue) => openWarden(database, { jobs: [defineJob({ name: "moves", queue }), ...others], queues });
    const before = deploy("old");
    await before.enqueue("there", 0);
    await before.enqueueMany("moves", [1, 2, 3]);

    const warden = deploy("new");
    await warden.startWatchdog();

    expect((await warden.status()).queues).toMatchObject([
      { name: "new", waiting: 4, due: 4 },
      { name: "old", waiting: 0, oldestDueAgeMs: null },
    ]);
    await expect(warden.enqueue("there", 4)).rejects.toThrow(QueueFullError);
    expect(await warden.enqueueMany("stays", [1, 2, 3])).toHaveLength(3);
  });

  test("why gives a job's place in the new queue", async () => {
    const database = await store.create();
    const there = defineJob({ name: "there", queue: "new", run() {} });
    const deploy = (queue) => openWarden(database, { jobs: [defineJob({ name: "moves", queue, run() {} }), there] });
    const before = deploy("old");
    await before.enqueue(there, 0);
    const { id } = await before.enqueue("moves", 1);

    const warden = deploy("new");
    await warden.pause({ queue: "new" });
    await warden.startWorker();

    expect((await warden.why(id)).findings[0].facts).toContain('It is behind 1 due job in the queue "new".');
  });
});
