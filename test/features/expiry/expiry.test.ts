import { expect, onTestFinished, test } from "vitest";
import { silentLogger } from "../../../src/base/logger.js";
import { parseTarget } from "../../../src/db/target.js";
import { holds } from "../../../src/db/work.js";
import { openStore } from "../../../src/engine/schema/open.js";
import { endAttempts } from "../../../src/engine/settle/end-attempts.js";
import { type LockedAttempt, lockJobs } from "../../../src/engine/settle/queries.js";
import { anyPastItsTime, PAGE_JOBS } from "../../../src/features/expiry/queries.js";
import { expiryTask } from "../../../src/features/expiry/task.js";
import { defineJob, TransientError } from "../../../src/index.js";
import { createProject } from "../../cli/project.js";
import { leaveRunning } from "../../engine/settle/killed-worker.js";
import { openWarden } from "../../engine/wardens.js";
import { openScene } from "../../http/scene.js";
import { describeSqlite, describeStores } from "../../support/databases.js";
import { until } from "../../support/wait.js";
import { kit, secondsIn } from "../../testing/kit.js";

const MINUTE = 60_000;
const expired = { state: "dead", deadReason: "expired", attempts: [] };
const expiring = (options = {}) => defineJob({ name: "code", expireAfter: "10m", run() {}, ...options });

test("expired jobs are a cause of their own, and hide no alert about errors", async () => {
  const code = expiring({
    retry: { maxAttempts: 50, backoff: ["1m"] },
    run() {
      throw new TransientError("busy");
    },
  });
  const warden = await kit({ jobs: [code] });
  await warden.enqueue(code, 1, { runAt: new Date(Number(warden.now()) - 20 * MINUTE) });
  await warden.advance("1m");
  expect(await warden.dead.groups()).toMatchObject([{ cause: "expired", class: null, count: 1 }]);
  await warden.enqueueMany(code, Array(20).fill(2));
  await warden.advance("5m");
  expect(new Set(warden.alerts.map(({ data }) => data.rule))).toEqual(new Set(["dead-letters", "failure-rate"]));
});

test("a paused job expires on time, is announced, gets its onDead, and runs when it is requeued", async () => {
  const deaths: unknown[] = [];
  const code = expiring({ onDead: (_, ctx) => void deaths.push(ctx.dead) });
  const warden = await kit({ jobs: [code] });
  await warden.pause({ job: "code" });
  const { id } = await warden.enqueue(code, 1, { delay: "77s" });
  const why = async () => (await warden.why(id)).findings[0]?.facts.join(" ");
  expect(await why()).toContain("It expires unless it starts by");
  await warden.advance("30m");

  const job = await warden.getJob(id);
  expect(job).toMatchObject(expired);
  expect(secondsIn(job.endedAt)).toBe(677);
  expect(await why()).toContain("It expired");
  expect(deaths).toMatchObject([{ reason: "expired", error: null }]);
  expect(warden.alerts.find(({ data }) => data.rule === "dead-letters")?.data).toMatchObject({
    topError: "expired",
    firstAction: expect.stringContaining("what kept the job from starting"),
  });

  await warden.dead.requeue({ all: true });
  await warden.advance("30m");
  await warden.resume({ job: "code" });
  await warden.drain();
  expect((await warden.getJob(id))?.state).toBe("succeeded");
});

test("follow-ups, children, chunks and ticks expire, and whatever waits for them hears of it", async () => {
  const code = expiring();
  const done = defineJob({ name: "done", run: (_, ctx) => ctx.batch?.failed });
  const parent = defineJob({
    name: "parent",
    async run(_, ctx) {
      await ctx.enqueue(code, "follow-up", { expireAfter: "1m" });
      return (await ctx.call("Send", code, "child", { expireAfter: "2m", settled: true })).state;
    },
  });
  const schedules = { hourly: { job: code, input: "tick", cron: "5 * * * *" } };
  const warden = await kit({ jobs: [code, parent, done], schedules });
  await warden.pause({ job: "code" });
  const { id } = await warden.enqueue(parent);
  const batch = await warden.enqueueBatch("code", [1], { expireAfter: "3m", followUp: { job: done, when: "ended" } });
  await warden.advance("20m");

  const dead = await warden.jobs.list({ name: "code" });
  const ends = Object.fromEntries(dead.map((job) => [job.input, secondsIn(job.endedAt) / 60]));
  expect(ends).toEqual({ "follow-up": 1, child: 2, 1: 3, tick: 15 });
  expect((await warden.getJob(id))?.result).toBe("dead");
  expect((await warden.getJob((await warden.getBatch(batch.id)).followUpId))?.result).toBe(1);
});

test("a tick that takes an earlier one's place gets its whole time", async () => {
  const code = expiring();
  const warden = await kit({ jobs: [code], schedules: { often: { job: code, every: "4m" } } });
  await warden.pause({ job: "code" });
  await warden.advance("30m");
  expect(await warden.jobs.list({ state: "dead" })).toEqual([]);
});

test.each([
  [true, "dead"],
  [{ skipDead: true }, "succeeded"],
])("under ordered: %o, the job behind an expired one is %s", async (ordered, state) => {
  const code = expiring({ perKey: { key: () => "acme", ordered }, run: (_, ctx) => ctx.sleep("Rest", "5m") });
  const warden = await kit({ jobs: [code] });
  await warden.enqueue(code, 1);
  const second = await warden.enqueue(code, 2, { expireAfter: "1m" });
  const third = await warden.enqueue(code, 3);
  await warden.advance("20m");
  expect(await warden.getJob(second.id)).toMatchObject(expired);
  expect((await warden.getJob(third.id))?.state).toBe(state);
});

test("expired jobs do not hide a job type's failures", async () => {
  const code = expiring({
    retry: { maxAttempts: 10, backoff: ["1h"] },
    run: (fails) => fails && Promise.reject(new TransientError("Down", { class: "network" })),
  });
  const warden = await kit({ jobs: [code] });
  await warden.enqueueMany(code, Array(100).fill(false), { runAt: "2030-01-06T00:00:00Z" });
  await warden.enqueueMany(
    code,
    Array.from({ length: 60 }, (_, index) => index % 3 > 0),
  );
  await warden.advance("10m");
  expect(warden.alerts.find(({ data }) => data.rule === "failure-rate")?.data.summary).toContain("40 of 60");
});

describeStores("expireAfter", (store) => {
  async function scene(options = {}) {
    const database = await store.create();
    const code = expiring(options);
    // With no channel, an enqueue starts no watchdog's round beside the test.
    const warden = openWarden(database, { jobs: [code], alerts: {} });
    const db = openStore(parseTarget(database.url), silentLogger);
    onTestFinished(() => db.close());
    const age = (minutes: number) =>
      database.query(
        `update jobwarden.jobs set created_at = created_at - ${minutes * MINUTE}, run_at = run_at - ${minutes * MINUTE}`,
      );
    return { database, db, code, warden, age };
  }

  test("a watchdog buries more than a page of jobs that have no worker", async () => {
    const { database, warden, code, age } = await scene({ perKey: { key: (input) => input % 7 } });
    await warden.startWatchdog();
    await warden.enqueueMany(
      code,
      Array.from({ length: PAGE_JOBS + 1 }, (_, index) => index),
    );
    const { id } = await warden.enqueue(code, 0, { expireAfter: "1h" });
    await age(11);
    await until(async () => (await database.query("select 1 from jobwarden.jobs")).length === 1);
    expect((await warden.getJob(id))?.state).toBe("queued");
  });

  test("workOnce buries an expired job, and runs one that a person has restarted", async () => {
    const { warden, code, age } = await scene();
    const [late, wanted] = await warden.enqueueMany(code, [1, 2]);
    await age(11);
    expect((await warden.why(late.id)).findings[0]?.facts[0]).toContain("has expired");
    await warden.jobs.restart(wanted.id);
    await warden.workOnce();
    expect(await warden.getJob(late.id)).toMatchObject(expired);
    expect((await warden.getJob(wanted.id))?.state).toBe("succeeded");
  });

  test.each([
    ["unstarted", "dead"],
    ["interrupted", "queued"],
  ] as const)("a job that is handed back %s is then %s, and no later check looks at it", async (outcome, state) => {
    const { database, db, warden, code, age } = await scene();
    const { id } = await warden.enqueue(code, 1);
    await leaveRunning(database, id, "lost");
    await age(11);
    expect(await db.read(() => holds(anyPastItsTime))).toBe(false);
    await db.write(function* () {
      const [job] = (yield* lockJobs([id], "wait")) as LockedAttempt[];
      yield* endAttempts([{ job, report: { outcome }, abandoned: false }], () => undefined);
    });
    if (outcome === "interrupted") await age(11);
    await expiryTask(db).runOnce();
    expect((await warden.getJob(id))?.state).toBe(state);
    expect(await db.read(() => holds(anyPastItsTime))).toBe(false);
  });

  test("a replaced job keeps its place, and its new input gets the whole time", async () => {
    const { db, warden, code, age } = await scene();
    const replace = { key: "k", onDuplicate: "replace" } as const;
    const { id } = await warden.enqueue(code, 1, replace);
    const stateAfter = async (minutes: number) => {
      await age(minutes);
      await expiryTask(db).runOnce();
      return (await warden.getJob(id))?.state;
    };
    await age(9);
    await warden.enqueue(code, 2, { ...replace, expireAfter: "20m" });
    expect([await stateAfter(19), await stateAfter(2)]).toEqual(["queued", "dead"]);
  });

  test.each(["keep", "replace"] as const)(
    "an expired job gives up its unique key to an enqueue with %s",
    async (onDuplicate) => {
      const { warden, code, age } = await scene();
      const old = await warden.enqueue(code, 1, { key: "k" });
      await age(11);
      expect((await warden.enqueue(code, 2, { key: "k", onDuplicate })).created).toBe(true);
      expect(await warden.getJob(old.id)).toMatchObject({ ...expired, input: 1 });
    },
  );

  test("a producer that knows the job by name follows the workers", async () => {
    const { database, warden } = await scene();
    await warden.workOnce();
    await openWarden(database).enqueue("code", 1);
    await openWarden(database).enqueueStream(defineJob({ name: "code" }), [2]);
    const stored = await database.query("select expire_ms from jobwarden.jobs");
    expect(stored.map((job) => Number(job.expire_ms))).toEqual([10 * MINUTE, 10 * MINUTE]);
  });
});

describeSqlite("expireAfter", (store) => {
  test("is an option over HTTP and on the command line, and at least a second", async () => {
    const { as, warden } = await openScene(store);
    const { json } = await as("enqueue").post("/api/jobs", { name: "mail", input: {}, expireAfter: "1h" });
    const { enqueue, library } = createProject({ database: (await store.create()).url });
    const id = await enqueue("greet", { account: "acme" }, "--expire-after", "1h");
    for (const { findings } of [await warden.why(json.id), await library().why(id)]) {
      expect(findings[0]?.facts).toContainEqual(expect.stringContaining("It expires unless"));
    }
    await expect(warden.enqueue("mail", {}, { expireAfter: 60 })).rejects.toThrow("expireAfter");
  });
});
