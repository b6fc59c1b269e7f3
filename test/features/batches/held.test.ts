import { expect, test } from "vitest";
import { defineJob } from "../../../src/index.js";
import { numbers, refusal } from "../../engine/enqueue/queues.js";
import { describeStores } from "../../support/databases.js";
import { until } from "../../support/wait.js";
import { openImport, sorted } from "./imports.js";

const options = { chunkSize: 1, stallTimeout: 400 };
const limits = { maxDepth: 2 };

/** Resolves once the producer has asked for room for over twice its stall timeout, or has given up. */
function outlasted(database) {
  const waited = "state = 'incomplete' or lapses_at - timeout_ms > created_at + 1000";
  return until(async () => (await database.query(`select 1 from jobwarden.batches where ${waited}`)).length > 0);
}

const clock = (hours) => new Date(Date.now() + hours * 3_600_000).toISOString().slice(11, 16);

describeStores("a batch whose full queue is held", (store) => {
  test.each(["a process", "a job"])("filled by %s, it outlasts a pause and then goes on", async (producer) => {
    const database = await store.create();
    const parent = defineJob({ name: "parent", run: (_, ctx) => ctx.enqueueBatch("chunk", numbers(3), options) });
    const other = defineJob({ name: "other", queue: "import", run() {} });
    const warden = openImport(database, { jobs: [parent, other], queues: { import: limits } });
    await warden.enqueue(other, 0);
    await warden.pause({ queue: "import" });
    await warden.startWorker();
    const call = producer === "a job" ? warden.enqueue(parent, 0) : warden.enqueueBatch("chunk", numbers(3), options);

    await outlasted(database);
    expect((await warden.getBatch("1")).state).toBe("filling");
    // With no hold left, a worker that is slow to make room would be a stall.
    await warden.pause({ job: "other" });
    await warden.resume({ queue: "import" });

    await call;
    await warden.reachedBatch("1", "finished");
    expect([sorted(warden.seen), warden.alerts]).toEqual([numbers(3), []]);
    expect(await database.query("select 1 from jobwarden.attempts")).toEqual([]);
  });

  test.each(["a closed window", "another job type's breaker"])("it outlasts %s", async (hold) => {
    const database = await store.create();
    const other = defineJob({
      name: "other",
      queue: "import",
      breaker: { after: 1, probeEvery: "1h" },
      run: () => Promise.reject(Object.assign(new Error("down"), { status: 503 })),
    });
    const window = hold === "a closed window" ? { from: clock(2), to: clock(3) } : undefined;
    const warden = openImport(database, { jobs: [other], queues: { import: { ...limits, window } } });
    await warden.enqueueMany(other, numbers(2));
    await warden.startWorker({ concurrency: 1 });
    if (!window) await until(() => warden.alerts.length > 0);
    void refusal(warden.enqueueBatch("chunk", numbers(3), options));

    await outlasted(database);

    expect((await warden.getBatch("1")).state).toBe("filling");
  });

  test("a pause of a job type with no waiting job excuses no stall", async () => {
    const other = defineJob({ name: "other", queue: "import" });
    const warden = openImport(await store.create(), { jobs: [other], queues: { import: limits } });
    await warden.pause({ job: "other" });

    await expect(warden.enqueueBatch("chunk", numbers(3), options)).rejects.toThrow("has had no room");
  });
});
