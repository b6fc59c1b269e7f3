import { expect, test } from "vitest";
import { PermanentError } from "../../src/index.js";
import { describeStores } from "../support/databases.js";
import { until } from "../support/wait.js";
import { hold, scene } from "./scene.js";

const replace = { key: "sku-1", onDuplicate: "replace" } as const;

describeStores("a dead letter whose key was given a newer input", (store) => {
  test("of several dead letters only the newest runs, also as a canary", async () => {
    const { warden, runOne, handle, calls } = await scene(store);
    const ids: string[] = [];
    for (const price of [10, 20, 30]) ids.push(await runOne({ price }, replace));
    handle(() => {});
    calls.length = 0;
    await warden.startWorker();

    expect(await warden.dead.requeue({ all: true, canary: 1 })).toMatchObject({
      ids: [ids[2]],
      skipped: ids.slice(0, 2).map((id) => ({ id, reason: "superseded" })),
      canary: { outcome: "passed" },
    });
    expect(calls.map(({ input }) => input.price)).toEqual([30]);
  });

  test("it stays superseded when the newer job is pruned, until a person asks for it by its id", async () => {
    const { warden, database, runOne, handle } = await scene(store);
    const old = await runOne({ price: 10 }, { key: replace.key });
    const other = await runOne({ price: 10 }, { ...replace, key: "sku-2" });
    handle(() => {});
    const newer = await runOne({ price: 20 }, replace);
    await database.query("delete from jobwarden.finished where state = 'succeeded'");
    const message = expect.stringContaining(`job ${newer} was given a newer input`);

    const skipped = [{ id: old, reason: "superseded", message }];
    expect(await warden.dead.requeue({ all: true, runAgain: true })).toMatchObject({ ids: [other], skipped });
    expect(await warden.jobs.restart(old)).toMatchObject({ restarted: false, reason: "superseded" });
    expect((await warden.why(old)).findings[0]?.next).toContainEqual(message);
    expect((await warden.jobs.restart(old, { runAgain: true })).restarted).toBe(true);
  });

  test("a job that dies after its successor was enqueued is superseded", async () => {
    const { warden, enqueue, handle, reach, calls } = await scene(store);
    const held = hold();
    handle(async ({ price }) => {
      await held.promise;
      if (price === 10) throw new PermanentError("Refused");
    });
    await warden.startWorker();
    const old = await enqueue({ price: 10 }, replace);
    await until(() => calls.length === 1);
    const newer = await enqueue({ price: 20 }, replace);
    held.open();
    await reach(newer, "succeeded");

    expect((await warden.dead.requeue({ all: true })).skipped).toMatchObject([{ id: old, reason: "superseded" }]);
  });

  test("replacing a waiting job's input supersedes the dead letter, and an enqueue without replace does not", async () => {
    const { warden, runOne, enqueue } = await scene(store);
    const old = await runOne({ price: 10 }, { key: replace.key });
    const reason = async () => (await warden.jobs.restart(old)).reason;

    await enqueue({ price: 20 }, { key: replace.key });
    expect(await reason()).toBe("key-taken");
    await enqueue({ price: 30 }, replace);
    expect(await reason()).toBe("superseded");
  });

  test("the answer to its review does not run the old input", async () => {
    const { warden, runOne, handle } = await scene(store);
    const noAnswer = () => Promise.reject(new DOMException("No answer", "TimeoutError"));
    handle((_, ctx) => ctx.step("Write", noAnswer, { atMostOnce: true }));
    const old = await runOne({ price: 10 }, replace);
    handle(() => {});
    await runOne({ price: 20 }, replace);

    expect((await warden.dead.requeue({ all: true, runAgain: true })).skipped).toMatchObject([
      { reason: "superseded" },
    ]);
    expect((await warden.jobs.restart(old, { runAgain: true })).reason).toBe("superseded");
  });
});
