import { expect, test } from "vitest";
import { derivedKey } from "../../../src/engine/run/running-handler.js";
import { defineJob, PermanentError, TransientError } from "../../../src/index.js";
import { openWarden } from "../../engine/wardens.js";
import { describeStores } from "../../support/databases.js";
import { until } from "../../support/wait.js";
import { openImport, sorted } from "./imports.js";

describeStores("a job that asks for a batch again", (store) => {
  async function end(run) {
    const parent = defineJob({ name: "parent", retry: { backoff: [0] }, run });
    const warden = openImport(await store.create(), { jobs: [parent] });
    const { id } = await warden.enqueue(parent, 0);
    await warden.startWorker();
    const job = await warden.reached(id, ({ endedAt }) => endedAt);
    const batches = await warden.listBatches();
    for (const batch of batches) await warden.reachedBatch(batch.id, "finished");
    return { state: job.state, error: job.attempts.at(-1).error?.message, seen: sorted(warden.seen) };
  }

  const pages = (enqueue) => async (_, ctx) => {
    for (let page = Number(ctx.checkpoint ?? 0); page < 3; page++) {
      await ctx.sleep(`Pause ${page}`, 100);
      await enqueue(ctx, page);
      ctx.progress({ checkpoint: page + 1 });
    }
  };

  test("is refused after a snooze, and does not take the new items for the old", async () => {
    let round = 0;
    const ended = await end(async (_, ctx) => {
      await ctx.enqueueBatch("chunk", [round]);
      if (++round < 3) return ctx.snooze(0);
    });
    expect(ended).toEqual({
      state: "dead",
      error: expect.stringMatching(/before it snoozed.*own ctx.step/),
      seen: [0],
    });
  });

  test("is refused after a checkpoint", async () => {
    const ended = await end(pages((ctx, page) => ctx.enqueueBatch("chunk", [page])));
    expect(ended).toEqual({ state: "dead", error: expect.stringContaining("own ctx.step"), seen: [0] });
  });

  test.for([
    ["saved its checkpoint", true, (ctx) => ctx.progress({ checkpoint: (ctx.checkpoint ?? 0) + 1 })],
    ["snoozed", false, (ctx) => ctx.snooze(0)],
  ])("is refused after it %s, though a person has cancelled the first as it filled", async ([since, sleeps, next]) => {
    let round = 0;
    async function* source() {
      yield round;
      await warden.jobs.cancel({ batch: "1" });
      yield round;
    }
    const parent = defineJob({
      name: "parent",
      async run(_, ctx) {
        void ctx.checkpoint;
        await ctx.enqueueBatch("chunk", source(), { chunkSize: 1 });
        if (++round > 1) return;
        if (!sleeps) return next(ctx);
        next(ctx);
        await ctx.sleep("Pause", 100);
      },
    });
    const warden = openImport(await store.create(), { jobs: [parent] });
    const { id } = await warden.enqueue(parent, 0);
    await warden.startWorker();

    const job = await warden.reached(id, ({ endedAt }) => endedAt);
    expect(await warden.getBatch("1")).toMatchObject({ state: "cancelled" });
    expect([job.state, job.attempts.at(-1).error?.message]).toEqual(["dead", expect.stringContaining(since)]);
  });

  test.for([
    ["step", (ctx, page) => ctx.step(`Page ${page}`, () => ctx.enqueueBatch("chunk", [page]))],
    ["refs", (ctx, page) => ctx.enqueueBatch("chunk", [page], { refs: { page: String(page) } })],
  ])("gets a batch in each round that has its own %s", async ([, enqueue]) => {
    expect(await end(pages(enqueue))).toMatchObject({ state: "succeeded", seen: [0, 1, 2] });
  });

  test("goes on with one that a snooze has interrupted, and a retry then repeats nothing", async () => {
    let runs = 0;
    function* source() {
      yield 0;
      if (runs === 1) throw new Error("429");
      yield 1;
    }
    const ended = await end(async (_, ctx) => {
      runs++;
      const batch = await ctx.enqueueBatch("chunk", source(), { chunkSize: 1 }).catch(() => null);
      if (!batch) return ctx.snooze(0);
      if (runs === 2) throw new TransientError("afterwards");
    });
    expect([ended, runs]).toMatchObject([{ state: "succeeded", seen: [0, 1] }, 3]);
  });

  test("repeats nothing on a retry from a checkpoint that came before the batch", async () => {
    const ended = await end(async (_, ctx) => {
      if (ctx.checkpoint === undefined) ctx.progress({ checkpoint: "ready" });
      await ctx.enqueueBatch("chunk", [0]);
      if (ctx.attempt === 1) throw new TransientError("afterwards");
    });
    expect(ended).toMatchObject({ state: "succeeded", seen: [0] });
  });

  test("finds one that format 1 has stored under its inherited refs", async () => {
    const database = await store.create();
    const parent = defineJob({
      name: "parent",
      retry: { backoff: [0] },
      async run(_, ctx) {
        await ctx.enqueueBatch("chunk", [0]);
        if (ctx.attempt > 1) return;
        const uuid = derivedKey(ctx.idempotencyKey, "", "chunk", '{"account":"acme"}');
        await database.query("update jobwarden.batches set uuid = $1, snoozes = null", [uuid]);
        throw new TransientError("afterwards");
      },
    });
    const warden = openImport(database, { jobs: [parent] });
    const { id } = await warden.enqueue(parent, 0, { refs: { account: "acme" } });
    await warden.startWorker();

    expect((await warden.reached(id, "succeeded")).attempts).toHaveLength(2);
    expect(await warden.countBatches()).toBe(1);
  });

  test.for([
    ["goes on", 0, { state: "succeeded", result: { items: 3 } }],
    ["is refused a source that has shifted", 1, { state: "dead" }],
  ])("%s when other fields are masked than when it stopped", async ([, shift, expected]) => {
    const database = await store.create();
    const attempt = async (secrets, source) => {
      const chunk = defineJob({ name: "chunk", secrets, run() {} });
      const parent = defineJob({
        name: "parent",
        run: (_, ctx) => ctx.enqueueBatch(chunk, source, { chunkSize: 1, map: ([n]) => ({ n, card: `card ${n}` }) }),
      });
      const warden = openWarden(database, { jobs: [parent, chunk] });
      await (secrets.length > 0 ? warden.dead.requeue({ ids: ["1"] }) : warden.enqueue(parent, 0));
      const worker = await warden.startWorker();
      const job = await warden.reached("1", ({ endedAt }) => endedAt);
      await worker.stop();
      return job;
    };
    function* broken() {
      yield* [0, 1];
      throw new PermanentError("the cursor broke");
    }
    await attempt([], broken());

    expect(await attempt(["card"], [shift, shift + 1, shift + 2])).toMatchObject(expected);
  });

  test.for([
    ["renames the jobs that it enqueues", { renamed: true }],
    ["gives it refs", { refs: () => ({ file: "a.csv" }) }],
  ])("repeats no batch and no follow-up after a deploy that %s", async ([, change]) => {
    const database = await store.create();
    const deploy = async ({ renamed = false, refs = undefined }) => {
      const [mail, chunk] = ["mail", "chunk"].map((name) =>
        defineJob({ ...(renamed ? { name: `new-${name}`, formerly: name } : { name }), run() {} }),
      );
      const parent = defineJob({
        name: "parent",
        refs,
        async run(_, ctx) {
          await ctx.enqueue(mail, { order: 17 });
          await ctx.enqueueBatch(chunk, [1, 2], { chunkSize: 1 });
          await ctx.waitFor("Payment", "paid", { timeout: "1d" });
        },
      });
      const warden = openWarden(database, { jobs: [parent, mail, chunk] });
      return { warden, worker: await warden.startWorker() };
    };
    const before = await deploy({});
    const { id } = await before.warden.enqueue("parent", 0);
    await before.warden.reached(id, "suspended");
    await until(async () => (await before.warden.jobs.list({ state: "succeeded" })).length === 3);
    await before.worker.stop();

    const { warden } = await deploy(change);
    await warden.emit("paid");

    await warden.reached(id, "succeeded");
    expect(await warden.jobs.list()).toHaveLength(4);
  });
});
