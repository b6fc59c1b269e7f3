import { expect, onTestFinished, test } from "vitest";
import { generateKey } from "../../../src/base/secrets/seal.js";
import { JournalRoom } from "../../../src/engine/run/journal-room.js";
import { UnreadResults } from "../../../src/engine/run/steps/unread-results.js";
import { defineJob, TransientError } from "../../../src/index.js";
import { createTestWarden } from "../../../src/testing/index.js";
import { describeStores } from "../../support/databases.js";
import { spawnNode } from "../../support/processes.js";
import { gate, until } from "../../support/wait.js";
import { quickRetry } from "../recover/scene.js";
import { openWarden, outcomesOf } from "../wardens.js";

const page = (n) => `It’s page ${n}.${" ".repeat(400_000)}`;

describeStores("large step results", (store) => {
  test("are replayed whole and in their order, with their secrets and the parts that were kept", async () => {
    class Answer {
      rows = [page(0)];
    }
    const [ran, seen] = [[], []];
    const job = defineJob({
      name: "crawl",
      retry: quickRetry,
      async run(_, ctx) {
        const step = (name, run) => ctx.step(name, () => ran.push(name) && run());
        const { rows } = await step("Query", () => new Answer());
        const { password } = await step("Sign in", () => ({ password: "plum-7731-quince" }));
        const slow = gate();
        const racers = [step("Slow", () => slow.promise.then(() => "slow")), step("Quick", () => page(1))];
        const winner = await Promise.race(racers);
        slow.open();
        await Promise.all(racers);
        const pages = await Promise.all([2, 3, 4].map((n) => step(`Page ${n}`, () => page(n))));
        seen.push([password, ...[...rows, winner, ...pages].map((text, n) => text === page(n))]);
        if (ctx.attempt === 1) throw new TransientError("502");
      },
    });
    const warden = openWarden(await store.create(), { jobs: [job], encryptionKeys: [generateKey()] });
    await warden.startWorker();
    await warden.reached((await warden.enqueue(job)).id, "succeeded");
    expect(seen).toEqual(Array(2).fill(["plum-7731-quince", true, true, true, true, true]));
    expect(ran).toHaveLength(7);
  });

  test.for([
    ["its job has been taken over", "update jobwarden.jobs set claim = claim + 1000000", "taken over"],
    ["the result is gone", "delete from jobwarden.journal where name = 'Page'", "was removed"],
  ])("stop a replay for good if %s", async ([, change, message]) => {
    const [database, stopped] = [await store.create(), gate<Error>()];
    const job = defineJob({
      name: "crawl",
      retry: quickRetry,
      async run(_, ctx) {
        if (ctx.attempt === 2) await database.query(change);
        await ctx.step("Page", () => page(1)).catch(() => {});
        if (ctx.attempt === 1) throw new TransientError("502");
        stopped.open(await ctx.step("Next", () => null).catch((error) => error));
      },
    });
    const warden = openWarden(database, { jobs: [job] });
    await warden.startWorker();
    await warden.enqueue(job);
    expect((await stopped.promise)?.message).toContain(message);
  });
});

describeStores("a worker with a small heap", (store) => {
  /** Its heap is 112 MiB with the young objects, so it has 7 MiB of room. */
  const env = { NODE_OPTIONS: "--max-old-space-size=64 --max-semi-space-size=16" };
  const workOn = (database, job) =>
    spawnNode(
      `import { createWarden, defineJob } from "jobwarden";
      await createWarden({ database: ${JSON.stringify(database.url)}, logger: false, jobs: [defineJob(${job})] }).startWorker();`,
      { env },
    );

  /** Jobs that wait for the event "go", after `steps`. */
  async function suspended(database, count, steps) {
    const run = async (_, ctx) => [await steps(ctx), await ctx.waitFor("Go", "go", { timeout: "1d" })];
    const warden = openWarden(database, { jobs: [defineJob({ name: "main", run })] });
    const ids = (await warden.enqueueMany("main", Array(count).fill(null))).map(({ id }) => id);
    const worker = await warden.startWorker();
    for (const id of ids) await warden.reached(id, "suspended");
    await worker.stop();
    return { warden, ids };
  }

  test("resumes jobs together whose results are more than it can hold", async () => {
    const database = await store.create();
    const { warden, ids } = await suspended(database, 2, (ctx) => ctx.step("Page 0", () => page(0)));
    await database.query(`
      with recursive pages(n) as (select 1 union all select n + 1 from pages where n < 49)
      insert into jobwarden.journal (job_id, kind, name, position, value, started_at, ended_at)
      select job_id, kind, 'Page ' || n, n + 2, value, 0, 0 from jobwarden.journal, pages where name = 'Page 0'`);
    // The worker's code is other code than that which these steps were recorded with.
    await database.query("update jobwarden.journal set trail = null where name = 'Page 0'");
    await warden.emit("go");

    const child = workOn(
      database,
      `{ name: "main", async run(_, ctx) {
        let size = 0;
        for (let n = 0; n < 50; n++) size += (await ctx.step("Page " + n, () => "")).length;
        await ctx.waitFor("Go", "go", { timeout: "1d" });
        return size;
      } }`,
    );

    const results = Promise.all(ids.map((id) => warden.result("main", id)));
    expect(await Promise.race([results, child.exited])).toEqual(Array(2).fill(50 * page(0).length));
  });

  test("gives turns to jobs that resume with much awaited data, at no cost to them or to small jobs", async () => {
    const database = await store.create();
    const events = (ctx) => Promise.all([0, 1].map((n) => ctx.waitFor(`Part ${n}`, "part", { timeout: "1d" })));
    await openWarden(database).emit("part", 1);
    const { warden, ids } = await suspended(database, 3, events);
    // Padding that JSON allows makes two of the journals 6 MB each.
    await database.query(`
      update jobwarden.journal set value = value || ${store.kind === "postgres" ? "repeat(' ', 3000000)" : "printf('%3000000s', '')"}
      where kind = 'step' and name like 'Part%' and job_id <> ${ids[2]}`);
    await warden.emit("go");

    const child = workOn(
      database,
      `{ name: "main", timeouts: { progress: "1s", hard: "1h" }, async run(_, ctx) {
        const told = new Promise((resolve) => process.once("SIGUSR2", resolve));
        await Promise.all([0, 1].map((n) => ctx.waitFor("Part " + n, "part", { timeout: "1d" })));
        await ctx.waitFor("Go", "go", { timeout: "1d" });
        if (ctx.id === "${ids[2]}" || globalThis.free) return;
        const beat = setInterval(() => ctx.heartbeat(), 50);
        console.log("holding");
        await told;
        clearInterval(beat);
        globalThis.free = true;
      }, onStuck: "alert" }`,
    );

    await warden.reached(ids[2], "succeeded");
    const waiting = await until(async () => {
      const jobs = await Promise.all(ids.map((id) => warden.getJob(id)));
      return child.stdout().includes("holding") && jobs.find((job) => outcomesOf(job).includes("snoozed"));
    });
    expect(waiting.attempts.at(-1).error.type).toBe("WaitsForMemory");
    child.kill("SIGUSR2");
    await warden.reached(ids[0] === waiting.id ? ids[1] : ids[0], "succeeded");
    await database.query("update jobwarden.jobs set run_at = 0 where worker is null");
    expect(outcomesOf(await warden.reached(waiting.id, "succeeded"))).not.toContain("failed");
  });
});

test("the test kit replays large results", async () => {
  const job = defineJob({
    name: "crawl",
    async run(_, ctx) {
      const text = await ctx.step("Page", () => page(1));
      await ctx.waitFor("Go", "go", { timeout: "1d" });
      return text.length;
    },
  });
  const warden = await createTestWarden({ jobs: [job] });
  onTestFinished(() => warden.close());
  const { id } = await warden.enqueue(job);
  await warden.drain();
  await warden.emit("go");
  await warden.drain();
  expect(await warden.getJob(id)).toMatchObject({ state: "succeeded", result: page(1).length });
});

test.each([
  ["in order", [0, 1, 2, 3, 4, 5], ["012", "345"]],
  ["backwards", [5, 4, 3, 2, 1, 0], ["5", "4", "3", "2", "1", "0"]],
  ["to and fro", [0, 3, 1, 4, 2, 5], ["012", "345", "1", "2"]],
])("results that are asked for %s are read in pages, and none more than twice", async (_, order, pages) => {
  const reads = [];
  const journal = [0, 1, 2, 3, 4, 5].map((n) => ({ name: `${n}`, position: n, unreadBytes: 400_000 }));
  const unread = new UnreadResults(journal, async (steps) => {
    reads.push(steps.join(""));
    return steps.map((text) => ({ text, secrets: null }));
  });
  for (const n of order) expect((await unread.take(`${n}`)).text).toBe(`${n}`);
  expect(reads).toEqual(pages);
});

test("room for journals is given in turn, and to one that is too large when it is alone", async () => {
  const room = new JournalRoom(10);
  const answers = [];
  const [first, huge, impatient, last] = [6, 50, 1, 1].map((bytes, n) => {
    const reservation = room.reserve(bytes);
    void reservation.granted.then((granted) => answers.push([n, granted]));
    return reservation;
  });
  impatient.giveUp();
  first.giveUp();
  first.leave();
  await huge.granted;
  expect(answers).toEqual([
    [0, true],
    [2, false],
    [1, true],
  ]);
  huge.leave();
  expect(await last.granted).toBe(true);
});
