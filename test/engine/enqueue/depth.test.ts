import { expect, test } from "vitest";
import { defineJob, PermanentError, QueueFullError } from "../../../src/index.js";
import { createProject } from "../../cli/project.js";
import { describeStores } from "../../support/databases.js";
import { spawnNode } from "../../support/processes.js";
import { gate, until } from "../../support/wait.js";
import { openWarden } from "../wardens.js";
import { numbers, openQueue, refusal, waitingJobs } from "./queues.js";

describeStores("maxDepth", (store) => {
  test("three producers that race for a depth of 1,000 get exactly 1,000 accepted", async () => {
    const database = await store.create();
    // Each knows only its own job type, and none starts before all have connected.
    const producers = numbers(3).map((number) =>
      spawnNode(`
        import { once } from "node:events";
        import { createWarden, defineJob, QueueFullError } from "jobwarden";
        const job = defineJob({ name: "job-${number}", queue: "heavy" });
        const warden = createWarden({
          database: ${JSON.stringify(database.url)}, jobs: [job], queues: { heavy: { maxDepth: 1000 } } });
        await warden.getJob("1");
        const alive = setInterval(() => {}, 1000);
        const go = once(process, "SIGUSR2");
        console.error("ready");
        await go;
        const counts = { accepted: 0, refused: 0 };
        await Promise.all(Array.from({ length: 20 }, async () => {
          for (let call = 0; call < 55; call++) {
            await warden.enqueue(job, call).then(() => counts.accepted++, (error) => {
              if (!(error instanceof QueueFullError)) throw error;
              counts.refused++;
            });
          }
        }));
        await warden.close();
        clearInterval(alive);
        console.log(JSON.stringify(counts));`),
    );
    await until(() => producers.every((producer) => producer.stderr().includes("ready")));

    for (const producer of producers) producer.kill("SIGUSR2");
    await Promise.all(producers.map((producer) => producer.exited));

    const total = (key) => producers.reduce((sum, producer) => sum + JSON.parse(producer.stdout())[key], 0);
    expect([total("accepted"), total("refused"), await waitingJobs(database)]).toEqual([1000, 2300, 1000]);
    expect(Number((await database.query("select sum(jobs) as n from jobwarden.overflows"))[0].n)).toBe(2300);
  });

  test("a full queue says so, counting jobs that are not due but not those that run", async () => {
    const held = gate();
    const warden = openQueue(await store.create(), { maxDepth: 2 }, { run: () => held.promise });
    const { id } = await warden.enqueue("work", 0);
    await warden.startWorker();
    await warden.reached(id, "running");
    await warden.enqueueMany("work", [1, 2], { delay: "1h" });

    const error = await refusal(warden.enqueue("work", 3));

    expect(error).toBeInstanceOf(QueueFullError);
    expect(error).toMatchObject({
      queue: "heavy",
      limit: "maxDepth",
      depth: 2,
      message: 'Queue "heavy" is full (2 waiting). Try again later, or raise maxDepth.',
    });
    held.open();
  });

  test("a call is refused whole, and the calls beside it are not", async () => {
    const database = await store.create();
    const warden = openQueue(database, { maxDepth: 5 }, { jobs: [defineJob({ name: "other" })] });

    const errors = await Promise.all(
      [
        warden.enqueueMany("work", numbers(3)),
        warden.enqueueMany("work", numbers(3)),
        warden.enqueue("other", 0),
        warden.enqueueMany("work", numbers(2)),
      ].map(refusal),
    );
    // So large a call takes the queue's lock by itself, and calls that wait for a lock try again in any order.
    errors.push(await refusal(warden.enqueueMany("work", numbers(6000))));

    expect(errors.map((error) => error?.message)).toEqual([
      undefined,
      expect.stringContaining("has no room for 3 jobs (3 of 5 waiting)"),
      undefined,
      undefined,
      expect.stringContaining("6,000 jobs at once never fit"),
    ]);
    expect(await waitingJobs(database)).toBe(6);
  });

  test("a call that the database refuses does not fail those beside it", async () => {
    const database = await store.create();
    const warden = openQueue(database, { maxDepth: 5 });
    await warden.migrate();
    await database.query(
      store.kind === "postgres"
        ? "alter table jobwarden.jobs add constraint refuse check (input <> '1')"
        : "create trigger refuse before insert on jobwarden.jobs when new.input = '1' begin select raise(abort, 'refuse'); end",
    );

    const errors = await Promise.all(numbers(3).map((number) => refusal(warden.enqueue("work", number))));

    expect(errors.map((error) => error?.message)).toEqual([undefined, expect.stringContaining("refuse"), undefined]);
  });

  test("duplicates and replacements take no room, and a refused call replaces nothing", async () => {
    const warden = openQueue(await store.create(), { maxDepth: 2 });
    const replace = { key: (input) => input.key, onDuplicate: "replace" as const };
    const [[first]] = await Promise.all([
      warden.enqueueMany("work", [{ key: "a" }, { key: "a" }, { key: "b" }], replace),
      warden.enqueue("work", {}, { key: "b" }),
    ]);

    await warden.enqueue("work", { key: "a", version: 2 }, replace);
    const error = await refusal(warden.enqueueMany("work", [{ key: "a", version: 3 }, { key: "c" }], replace));

    expect(error).toBeInstanceOf(QueueFullError);
    expect((await warden.getJob(first.id)).input).toEqual({ key: "a", version: 2 });
  });

  test("a retry and a requeue get into a full queue", async () => {
    const database = await store.create();
    const held = gate();
    const run = async (input, ctx) => {
      if (input === "dies") throw new PermanentError("no");
      await held.promise;
      return ctx.snooze("1h");
    };
    const warden = openQueue(database, { maxDepth: 1 }, { run });
    const worker = await warden.startWorker();
    const dead = await warden.enqueue("work", "dies");
    await warden.reached(dead.id, "dead");
    const again = await warden.enqueue("work", "comes back");
    await warden.reached(again.id, "running");
    await warden.enqueue("work", "fills", { delay: "1h" });

    held.open();
    await warden.reached(again.id, "queued");
    await worker.stop();
    await warden.dead.requeue({ ids: [dead.id] });

    expect(await waitingJobs(database)).toBe(3);
  });

  test("a large cap is exact, although calls far from it are not counted", async () => {
    const database = await store.create();
    const warden = openQueue(database, { maxDepth: 5_500 });

    const errors = [];
    for (const size of [3_000, 100, 100, 2_000, 299, 2, 1, 1]) {
      errors.push((await refusal(warden.enqueueMany("work", numbers(size))))?.depth);
    }

    expect(errors).toEqual([...Array(5), 5_499, undefined, 5_500]);
    await database.query("delete from jobwarden.jobs where id <= 10");
    await warden.enqueueMany("work", numbers(10));
  });

  test("a process with no config follows the published cap", async () => {
    const database = await store.create();
    await openQueue(database, { maxDepth: 1 }).startWatchdog();
    const bare = openWarden(database, { alerts: undefined });

    await bare.enqueue("work", 1);

    await expect(bare.enqueue("work", 2)).rejects.toThrow(QueueFullError);
    await expect(bare.enqueue(defineJob({ name: "new", queue: "heavy" }), 2)).rejects.toThrow(QueueFullError);
  });

  test("a handler that meets a full queue is retried, and enqueues its job once", async () => {
    const database = await store.create();
    const parent = defineJob({
      name: "parent",
      retry: { backoff: [20], maxAttempts: 1000 },
      async run(_, ctx) {
        await ctx.enqueue("work", "child").catch(() => ctx.enqueue("work", "child"));
      },
    });
    const warden = openQueue(database, { maxDepth: 1 }, { jobs: [parent] });
    await warden.enqueue("work", "fills");
    const { id } = await warden.enqueue(parent, 0);
    await warden.startWorker({ queues: ["default"] });

    const failed = await warden.reached(id, (job) => job.attempts[0]?.error);
    await warden.startWorker({ queues: ["heavy"] });
    await warden.reached(id, "succeeded");

    expect(failed.attempts[0].error).toMatchObject({ type: "QueueFullError", kind: "transient", class: "rate-limit" });
    const jobs = await warden.jobs.list({ name: "work" });
    expect(jobs.map(({ input }) => input).sort()).toEqual(["child", "fills"]);
  });
});

const config = `import { defineJob, QueueFullError } from "jobwarden";
  export default {
    queues: { heavy: { maxDepth: 1 } },
    jobs: [
      defineJob({ name: "work", queue: "heavy", run() {} }),
      defineJob({ name: "parent", isolation: "process", run: (_, ctx) =>
        ctx.enqueue("work", 1).catch((error) => [error instanceof QueueFullError, error.queue, error.depth]) }),
    ],
  };`;

test("the command line exits with 1 on a full queue, and says only that", async () => {
  const { run } = createProject({ config });
  await run("enqueue", "work");

  const { code, stdout, stderr } = await run("enqueue", "work");

  expect([code, stdout]).toEqual([1, ""]);
  expect(stderr).toMatch(/^[^\n]*Queue "heavy" is full \(1 waiting\)\. Try again later, or raise maxDepth\.\n$/);
});

test("an isolated handler gets a QueueFullError with its facts", async () => {
  const { options, startWorker } = createProject({ config });
  const warden = openQueue(`sqlite:${options.cwd}/jobwarden.db`, { maxDepth: 1 });
  await warden.enqueue("work", {});
  const { id } = await warden.enqueue(defineJob({ name: "parent" }), {});

  await startWorker("--queue", "default");

  expect((await warden.reached(id, "succeeded")).result).toEqual([true, "heavy", 1]);
});
