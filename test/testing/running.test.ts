import { existsSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import Sqlite from "better-sqlite3";
import { expect, test, vi } from "vitest";
import { defineJob, PermanentError, type Warden, webhook } from "../../src/index.js";
import { createTestWarden } from "../../src/testing/index.js";
import { tempDir } from "../support/processes.js";
import { startHttp } from "../support/servers.js";
import { history, kit, secondsIn } from "./kit.js";

test("run starts one job, and drain its follow-ups and the rest", async () => {
  const ran: string[] = [];
  const child = defineJob({ name: "child", run: (what: string) => void ran.push(what) });
  const parent = defineJob({ name: "parent", run: async (_, ctx) => void (await ctx.enqueue(child, "follow-up")) });
  const warden = await kit({ jobs: [parent, child] });
  await warden.enqueue(child, "earlier");
  expect(await warden.run(parent)).toMatchObject({ state: "succeeded" });
  expect(ran).toEqual([]);
  await warden.drain();
  expect(ran).toEqual(["earlier", "follow-up"]);
});

test("drain waits for handlers that take real time, keeps to caps, and ends batches", async () => {
  let [running, most] = [0, 0];
  const chunk = defineJob({
    name: "chunk",
    concurrency: 2,
    async run(_: number[]) {
      most = Math.max(most, ++running);
      await sleep(5);
      running--;
    },
  });
  const done = defineJob({ name: "done", run: (_, ctx) => ctx.batch?.total });
  const warden = await kit({ jobs: [chunk, done] });
  await warden.enqueueBatch(chunk, [1, 2, 3, 4, 5], { chunkSize: 1, followUp: { job: done } });
  await warden.drain();
  expect(most).toBe(2);
  expect(await warden.jobs.list({ name: "done" })).toMatchObject([{ state: "succeeded", result: 5 }]);
});

test.each(["snoozes", "enqueues"])("a job that %s for ever ends the call with an error that names it", async (way) => {
  const job = defineJob({
    name: "again",
    run: (_, ctx) => (way === "snoozes" ? ctx.snooze(0) : ctx.enqueue("again", null)),
  });
  const warden = await kit({ jobs: [job] }, { maxRuns: 20 });
  await warden.enqueue(job);
  await expect(warden.drain()).rejects.toThrow(/more than 20 attempts, 21 of them of "again".*raise maxRuns/);
});

test("a crash runs no catch or finally, and the retry repeats only what is not on record", async () => {
  const seen: string[] = [];
  const job = defineJob({
    name: "order",
    async run(_, { step }) {
      try {
        await step("Reserve", () => seen.push("reserve"));
        await step("Ship", () => seen.push("ship"));
      } finally {
        seen.push("finally");
      }
    },
  });
  const warden = await kit({ jobs: [job] });
  warden.inject(job, { step: "Reserve", crash: "after-record" });
  warden.inject(job, { step: "Ship", crash: "before-record" });
  const { id } = await warden.run(job);
  await warden.advance("1m");
  expect(seen).toEqual(["reserve", "ship", "ship", "finally"]);
  expect(await history(warden, id)).toEqual([
    ["lost", 0, 0],
    ["lost", 5, 5],
    ["succeeded", 20, 20],
  ]);
});

test("onDead and onError hear of a crash, and an onDead that fails is retried without jitter", async () => {
  const onError = vi.fn();
  const deaths: unknown[] = [];
  const job = defineJob({
    name: "pay",
    run: (_: string, ctx) => ctx.step("Charge", () => 1, { atMostOnce: true }),
    onDead: (input, ctx) => void deaths.push([input, ctx.dead.reason, secondsIn(warden.now())]),
  });
  const warden = await kit({ jobs: [job], onError });
  warden.inject(job, { step: "Charge", crash: "before-record" });
  warden.inject("pay:onDead", { error: new Error("busy") });
  expect(await warden.run(job, "order 7")).toMatchObject({ state: "dead", deadReason: "review" });
  expect(onError.mock.calls[0]?.[1]).toMatchObject({ outcome: "lost", step: "Charge", willRetry: false });
  await warden.dead.dismiss({ all: true });
  await warden.advance("1m");
  expect(deaths).toEqual([["order 7", "review", 5]]);
});

test("the config's database, channels and dead-man URL are never touched, also in production", async () => {
  const server = await startHttp();
  const path = join(tempDir(), "real.db");
  const job = defineJob({
    name: "login",
    isolation: "process",
    secrets: ["pin"],
    run({ pin }: { pin: string }) {
      throw new PermanentError(`${pin.length} digits are refused: ${pin}`);
    },
  });
  const warden = await kit({
    database: `sqlite:${path}`,
    environment: "production",
    jobs: [job],
    deadManUrl: server.url,
    alerts: { channels: { oncall: webhook({ url: server.url }) } },
  });
  const view = await warden.run(job, { pin: "48151623" });
  await warden.advance("5m");
  expect(warden.alerts).toMatchObject([
    { channels: ["oncall"], data: { lastError: expect.stringContaining("8 digits") } },
  ]);
  expect(JSON.stringify([view, warden.alerts])).not.toContain("48151623");
  expect([existsSync(path), server.requests]).toEqual([false, []]);
});

test("code that expects a Warden can start it and enqueue in its own transactions", async () => {
  const job = defineJob({ name: "mail", run: (to: string) => to });
  const db = new Sqlite(":memory:");
  const query = vi.fn();
  async function boot(warden: Warden) {
    await warden.startWorker();
    await warden.enqueue(job, "ada", { tx: { query } as never });
    db.transaction(() => warden.enqueueSync(job, "bob", { tx: db }))();
  }
  const warden = await kit({ jobs: [job] });
  await boot(warden);
  expect(await warden.jobs.list({ state: "queued" })).toHaveLength(2);
  expect(await warden.workOnce()).toMatchObject({ ended: "done", succeeded: 2, dead: 0 });
  expect((await warden.jobs.list()).map(({ result }) => result)).toEqual(["bob", "ada"]);
  expect([query.mock.calls, db.prepare("select * from sqlite_master").all()]).toEqual([[], []]);
  db.close();
});

test("two kits with one config share no job, fault or clock", async () => {
  const job = defineJob({ name: "job", run() {} });
  const [one, two] = await Promise.all([kit({ jobs: [job] }), kit({ jobs: [job] })]);
  one.inject(job, { error: new PermanentError("no") });
  const views = await Promise.all([one.run(job), two.run(job)]);
  await one.advance("1h");
  expect(views.map(({ state }) => state)).toEqual(["dead", "succeeded"]);
  expect([secondsIn(one.now()), secondsIn(two.now()), two.alerts]).toEqual([3600, 0, []]);
});

test("mistakes in a test are refused with their cause", async () => {
  const job = defineJob({ name: "job", run: (_, ctx) => ctx.step("Send", () => 1) });
  const warden = await kit({ jobs: [job] });
  warden.inject(job, { step: "Sned", error: new Error("x") });
  await expect(warden.run(job)).rejects.toThrow(/never met the fault injected at the step "Sned".*"Send"/);
  await expect(warden.run(defineJob({ name: "other", run() {} }))).rejects.toThrow(/List it under `jobs`/);
  expect(() => warden.inject("jbo", { hang: true })).toThrow(/no job named "jbo"/);
  expect(() => warden.inject(job, { hang: true, error: 1 })).toThrow(/exactly one/);
  expect(() => warden.inject(job, { crash: "after-record" })).toThrow(/needs a step/);
  await expect(warden.advance("soon")).rejects.toThrow(/advance: the duration/);
  await expect(warden.drill()).rejects.toThrow(/Use inject/);
  await expect(createTestWarden({}, { hangAfter: 1 } as object)).rejects.toThrow(/hangsAfter/);
  const draining = warden.drain();
  await expect(warden.advance("1s")).rejects.toThrow(/Await it first/);
  await draining;
  await warden.close();
  await expect(warden.drain()).rejects.toThrow(/closed/);
});

test("drain gets through shared caps, keys and a contended onceKey, though no time passes", async () => {
  let charges = 0;
  const keyed = defineJob({ name: "keyed", perKey: { key: (n: number) => n % 3 }, run: () => sleep(1) });
  const urgent = defineJob({ name: "urgent", priority: 5, run: (_: number) => sleep(1) });
  const other = defineJob({ name: "other", queue: "other", run: (_: number) => sleep(1) });
  const warden = await kit({
    jobs: [keyed, urgent, other],
    globalConcurrency: 2,
    queues: { default: { concurrency: 1 } },
  });
  for (const job of [keyed, urgent, other]) await warden.enqueueMany(job, [1, 2, 3, 4, 5, 6]);
  await warden.drain();
  expect(await warden.jobs.list({ state: "succeeded" })).toHaveLength(18);

  const charge = defineJob({
    name: "charge",
    run: (_, ctx) => ctx.step("Charge", () => sleep(5).then(() => ++charges), { onceKey: "order 7" }),
  });
  const payments = await kit({ jobs: [charge] });
  await payments.enqueueMany(charge, [1, 2]);
  await payments.drain();
  expect((await payments.jobs.list()).map(({ result }) => result)).toEqual([1, 1]);
});

test("a retry goes on from the checkpoint that a failed attempt has left", async () => {
  const job = defineJob({
    name: "import",
    run(_, ctx) {
      if (ctx.checkpoint) return ctx.checkpoint;
      ctx.progress({ checkpoint: 500 });
      throw new Error("halfway");
    },
  });
  const warden = await kit({ jobs: [job] });
  const { id } = await warden.run(job);
  await warden.advance("5s");
  expect(await warden.getJob(id)).toMatchObject({ state: "succeeded", result: 500 });
});
