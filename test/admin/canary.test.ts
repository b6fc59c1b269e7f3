import { expect, test } from "vitest";
import { defineJob, TransientError } from "../../src/index.js";
import { describeStores } from "../support/databases.js";
import { until } from "../support/wait.js";
import { hold, idsOf, refuse, scene } from "./scene.js";

describeStores("a requeue with a canary", (store) => {
  test("the rest is released only once the canaries have succeeded, under the same audit entry", async () => {
    const { warden, runMany, handle, calls } = await scene(store);
    const ids = await runMany(6);
    const held = hold();
    handle(() => held.promise);
    await warden.startWorker();
    const requeue = warden.dead.requeue({ all: true, canary: 2 });
    await until(() => calls.length === 8);
    expect(await warden.dead.list()).toHaveLength(4);
    held.open();
    expect(await requeue).toMatchObject({ ids, canary: { outcome: "passed", ids: ids.slice(0, 2), heldBack: 0 } });
    expect(await warden.audit()).toMatchObject([{ jobCount: 6 }]);
  });

  test("the first failed attempt holds back the rest, without waiting for its retry", async () => {
    const { warden, runMany, handle } = await scene(store, { retry: { backoff: ["1h"] } });
    const ids = await runMany(4);
    handle(() => Promise.reject(new TransientError("Still down")));
    await warden.startWorker();
    expect(await warden.dead.requeue({ all: true, canary: 1 })).toMatchObject({
      ids: ids.slice(0, 1),
      canary: { outcome: "failed", heldBack: 3, message: expect.stringContaining("Still down") },
    });
    expect(idsOf(await warden.dead.list()).toSorted()).toEqual(ids.slice(1));
  });

  test("a canary that dismisses itself proves nothing", async () => {
    const { warden, runMany, handle } = await scene(store);
    await runMany(2);
    handle((_, ctx) => ctx.dismiss("no longer needed"));
    await warden.startWorker();
    expect((await warden.dead.requeue({ all: true, canary: 1 })).canary).toMatchObject({
      outcome: "failed",
      heldBack: 1,
    });
  });

  test("a canary that does not end in time holds back the rest", async () => {
    const { warden, runMany, handle } = await scene(store);
    await runMany(3);
    const held = hold();
    handle(() => held.promise);
    await warden.startWorker();
    const { canary } = await warden.dead.requeue({ all: true, canary: 1, canaryTimeout: "50ms" });
    expect(canary).toMatchObject({ outcome: "timed-out", heldBack: 2 });
  });

  test("with no live worker it says so and requeues nothing", async () => {
    const { warden, runMany } = await scene(store);
    await runMany(2);
    expect(await warden.dead.requeue({ all: true, canary: 1 })).toMatchObject({
      ids: [],
      canary: { outcome: "no-worker", heldBack: 2, message: expect.stringContaining('No live worker runs "mail"') },
    });
    expect(await warden.audit()).toEqual([]);
  });

  test("canaries come from each job type, and none is a dead letter that must be skipped", async () => {
    const other = defineJob({ name: "other", run: refuse });
    const { warden, runOne, runMany, enqueue, drain, handle } = await scene(store, {}, { jobs: [other] });
    const blocked = await runOne({}, { key: "K" });
    const [mail] = await runMany(3);
    const { id } = await warden.enqueue(other, {});
    await drain();
    await enqueue({}, { key: "K", delay: "1h" });
    handle(() => {});
    await warden.startWorker();
    expect(await warden.dead.requeue({ all: true, canary: 2 })).toMatchObject({
      skipped: [{ id: blocked, reason: "key-taken" }],
      canary: { outcome: "failed", ids: [mail, id], heldBack: 2 },
    });
  });

  test("a job that someone else requeues during the wait, and that dies again, is left alone", async () => {
    const { warden, runMany, handle, calls, reach } = await scene(store);
    const [canary, second = ""] = await runMany(2);
    const held = hold();
    handle((input, ctx) => (ctx.id === canary ? held.promise : refuse(input, ctx)));
    await warden.startWorker();
    const requeue = warden.dead.requeue({ all: true, canary: 1 });
    await until(() => calls.length === 3);
    await warden.dead.requeue({ ids: [second] });
    await reach(second, "dead");
    held.open();
    expect(await requeue).toMatchObject({
      ids: [canary],
      skipped: [{ id: second, message: expect.stringContaining("died again") }],
    });
  });
});
