import { expect, onTestFinished, test } from "vitest";
import { createHandler } from "../../../src/http/index.js";
import { defineJob, PermanentError } from "../../../src/index.js";
import { createTestWarden } from "../../../src/testing/index.js";
import { describeStores } from "../../support/databases.js";
import { runCli } from "../../support/processes.js";
import { aborted, openWarden } from "../wardens.js";

describeStores("a job's log", (store) => {
  test("it is kept with each attempt and scrubbed, and the command line prints it as text", async () => {
    const database = await store.create();
    const job = defineJob({
      name: "job",
      retry: { backoff: [0] },
      async run({ password }, ctx) {
        if (ctx.attempt === 2) return ctx.step("Send", () => ctx.log.warn("\x1b[2Jclear\nline\0"));
        ctx.log.child({ row: 7 }).info({ password }, `Using ${password}`);
        throw new Error("Once more.");
      },
    });
    const warden = openWarden(database, { jobs: [job, defineJob({ name: "quiet", run() {} })] });
    await warden.startWorker();

    const { id } = await warden.enqueue(job, { password: "hunter2hunter2" });
    const { logs } = await warden.reached(id, "succeeded");
    await warden.reached((await warden.enqueue("quiet", {})).id, "succeeded");

    expect(logs).toMatchObject([
      {
        attempt: 1,
        level: "info",
        step: null,
        message: "Using [redacted]",
        fields: { row: 7, password: "[redacted]" },
      },
      { attempt: 2, level: "warn", step: "Send", dropped: 0 },
    ]);
    expect(await database.query("select 1 from jobwarden.journal where kind = 'log'")).toHaveLength(2);
    const { stdout } = await runCli(["jobs", "logs", id], { env: { JOBWARDEN_DATABASE_URL: database.url } });
    expect(stdout.trimEnd().split("\n")).toEqual([
      expect.stringContaining('Using [redacted]  {"row":7'),
      expect.stringMatching(/#2 {2}warn +\[Send\] .*clear line/),
    ]);
    expect(stdout).not.toContain("\x1b");
  });

  test("only a job that is asked for by its id carries it, and it is pruned with the job", async () => {
    const database = await store.create();
    const job = defineJob({
      name: "job",
      run(_, ctx) {
        ctx.log.info("Kept.");
        throw new PermanentError("No.");
      },
    });
    const warden = openWarden(database, { jobs: [job], retention: { dismissed: "1s" } });
    const handler = createHandler(warden, { authorize: () => ({ name: "ada", role: "viewer" }) });
    const get = async (path: string) => (await handler(new Request(`http://localhost/api/${path}`))).json();
    const { id } = await warden.enqueue(job, {});
    await warden.workOnce();

    for (const one of [await get(`jobs/${id}`), await warden.getJob(id)]) {
      expect(one.logs).toMatchObject([{ message: "Kept." }]);
    }
    const listed = [(await get("jobs")).items, (await get("dead")).items, await warden.jobs.list()].flat();
    for await (const followed of warden.follow(id)) listed.push(followed);
    expect(listed.map((each) => [each.id, "logs" in each])).toEqual(Array(4).fill([id, false]));

    await warden.dead.dismiss({ ids: [id] });
    await database.query("update jobwarden.finished set ended_at = ended_at - 60000");
    await warden.workOnce();
    expect(await database.query("select 1 from jobwarden.journal")).toEqual([]);
  });

  test("a job that hangs has its lines on record, and they are no sign of life", async () => {
    const job = defineJob({
      name: "job",
      run(_, ctx) {
        ctx.log.info("Waiting.");
        return aborted(ctx.signal);
      },
    });
    const warden = openWarden(await store.create(), { jobs: [job] });
    await warden.startWorker();

    const { id } = await warden.enqueue(job, {});
    const running = await warden.reached(id, ({ logs }) => logs.length > 0);

    expect(running).toMatchObject({ state: "running", lastHeartbeatAt: running.attempts[0].startedAt });
  });
});

async function kit(job) {
  const warden = await createTestWarden({ jobs: [job] });
  onTestFinished(() => warden.close());
  return warden;
}

test("a long log keeps its start and its end, and counts the rest", async () => {
  const job = defineJob({
    name: "job",
    run(_, ctx) {
      for (let row = 0; row < 2_000; row++) ctx.log.info(`Row ${row}`);
      ctx.log.info({ rows: Array(50).fill("some words ".repeat(50)) }, "Done.");
    },
  });

  const { logs } = await (await kit(job)).run(job, {});

  const [gap, ...otherGaps] = logs.filter(({ dropped }) => dropped > 0);
  expect([logs[0].message, logs.at(-2).message, otherGaps]).toEqual(["Row 0", "Row 1999", []]);
  expect(logs.length - 1 + gap.dropped).toBe(2_001);
  expect(logs.indexOf(gap)).toBe(Number(logs[logs.indexOf(gap) - 1].message.slice(4)) + 1);
  expect(logs.at(-1).fields.cut.length).toBeLessThanOrEqual(4_000);
  expect(logs.length).toBeLessThan(700);
});

test("what was logged before a step's record survives a crash", async () => {
  const job = defineJob({
    name: "job",
    run(_, ctx) {
      ctx.log.info(new Date(0), "Starting.");
      return ctx.step("Send", () => 1);
    },
  });
  const warden = await kit(job);
  warden.inject(job, { step: "Send", crash: "before-record" });

  const { attempts, logs } = await warden.run(job, {});

  expect([attempts[0].outcome, logs[0].message, logs[0].at]).toEqual(["lost", "Starting.", attempts[0].startedAt]);
  expect(logs[0].fields).toEqual({ value: "1970-01-01T00:00:00.000Z" });
});

test("a call of runMany has one log, which quotes no job's input, and a job that fails says where it is", async () => {
  const job = defineJob({
    name: "job",
    collect: { max: 2 },
    runMany(inputs, ctx) {
      ctx.log.info({ inputs }, `Sending to ${inputs.join(" and ")}`);
      return [1, new PermanentError("No.")];
    },
  });
  const warden = await kit(job);

  const ids = (await warden.enqueueMany(job, ["Ada Lovelace", "Grace Hopper"])).map(({ id }) => id);
  await warden.drain();

  const [first, second] = await Promise.all(ids.map(warden.getJob));
  expect(first.logs).toMatchObject([{ message: "Sending to [redacted] and [redacted]" }]);
  expect(JSON.stringify(first)).not.toContain("Grace");
  expect(second.logs).toMatchObject([{ message: expect.stringContaining(`kept with job ${first.id}`) }]);
});
