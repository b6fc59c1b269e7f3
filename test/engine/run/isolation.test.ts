import { expect, test } from "vitest";
import { describePostgres, describeSqlite, describeStores } from "../../support/databases.js";
import { until } from "../../support/wait.js";
import { outcomesOf } from "../wardens.js";
import { createSite, isAlive, logsOf, shortLease } from "./site.js";

const isolated = (name: string, rest: string) => `{ name: "${name}", isolation: "process", retry: "none", ${rest} }`;
const pidJob = isolated("pid", "run: () => process.pid");
const withProgram = { ...shortLease, before: 'import { spawn } from "node:child_process";' };
const startProgram = 'mark("program", spawn("sleep", ["60"]).pid);';

describeStores("an isolated job", (store) => {
  test("it has the whole ctx, in a child that is used again", async () => {
    const site = createSite(
      await store.create(),
      `{ name: "full", isolation: "process", retry: { backoff: [0] }, async run(input, ctx) {
        const at = await ctx.step("Fetch", () => { mark("fetch"); return new Date(7); });
        const next = await ctx.enqueue("pid", {});
        ctx.log.info({ password: input.password }, "line\\u2028break");
        ctx.heartbeat();
        if (ctx.attempt === 1) {
          for (let done = 1; done <= 1000; done++) ctx.progress({ done, checkpoint: { row: done } });
          throw new Error("once more");
        }
        return { at: at.getTime(), checkpoint: ctx.checkpoint, size: input.big.length, next: next.id, pid: process.pid };
      } }, ${pidJob}, ${isolated("no", 'run: (_, ctx) => ctx.dismiss("declined")')}`,
    );
    const worker = await site.run("work", "--concurrency", "1");

    const id = await site.add("full", { password: "hunter2hunter2", big: "é".repeat(300_000) });
    const { result, attempts } = await site.reached(id, "succeeded");

    expect(result).toMatchObject({ at: 7, checkpoint: { row: 1000 }, size: 300_000 });
    expect(attempts[0].error.message).toBe("once more");
    expect(site.marks("fetch")).toEqual([result.pid]);
    expect(result.pid).not.toBe(worker.pid);
    expect((await site.reached(result.next, "succeeded")).result).toBe(result.pid);
    const line = await until(() => logsOf(worker).find((each) => "password" in each));
    expect(line).toMatchObject({ jobId: id, password: "[redacted]" });
    await site.reached(await site.add("no"), "dismissed");
  });

  test("an endless loop gets its progress out and is killed at its timeout, with the programs it started", async () => {
    const site = createSite(
      await store.create(),
      `${isolated(
        "endless",
        `timeouts: { hard: "3s" }, run: (_, ctx) => ctx.step("Count", () => {
          mark("child"); ${startProgram}
          let done = 0;
          spin(() => void ctx.progress({ done: done++ }));
        })`,
      )}, ${pidJob}`,
      withProgram,
    );
    const worker = await site.run("work");
    const id = await site.add("endless");

    const job = await site.reached(id, "dead");

    expect(job.progress.done).toBeGreaterThan(10);
    expect(job.attempts).toMatchObject([{ outcome: "timed-out", error: { step: "Count" } }]);
    expect(job.attempts[0].abandoned).toBeFalsy();
    await until(() => ![...site.marks("child"), ...site.marks("program")].some(isAlive));
    await site.reached(await site.add("pid"), "succeeded");
    expect(worker.stderr()).not.toContain("blocked");
  });

  test("a spinning child dies with a worker that is killed, and the job is rescued", async () => {
    const job = isolated("endless", `run() { ${startProgram} mark("child"); for (;;); }`);
    const site = createSite(await store.create(), job, withProgram);
    const worker = await site.run("work");
    const id = await site.add("endless");
    const pids = [await site.marked("child"), await site.marked("program")];

    worker.kill("SIGKILL");
    await site.watch();

    await until(() => !pids.some(isAlive));
    expect(outcomesOf(await site.reached(id, "dead"))).toEqual(["lost"]);
  });
});

describePostgres("an isolated job", (store) => {
  test("ctx.transaction commits once in the database that --database names, and a crash rolls it back", async () => {
    const database = await store.create();
    await database.query("create table ledger (entry text)");
    const site = createSite(
      database,
      `{ name: "book", isolation: "process", retry: { backoff: [0], maxAttempts: 3 }, async run(_, ctx) {
        await ctx.transaction("Book", async (client) => {
          await client.query("insert into ledger values ($1)", ["attempt " + ctx.attempt]);
          if (ctx.attempt === 1) process.exit(1);
        });
        if (ctx.attempt === 2) process.exit(1);
      } }`,
      { config: 'database: "sqlite:elsewhere.db"' },
    );
    await site.run("work", "--database", database.url);

    await site.reached(await site.add("book"), "succeeded");

    expect(await database.query("select * from ledger")).toEqual([{ entry: "attempt 2" }]);
  });
});

describeSqlite("a child process", (store) => {
  test("a crash fails only its own job, and says what happened", async () => {
    const crashes = {
      exits: ['run: (_, ctx) => ctx.step("Parse", () => process.exit(3))', /exited with status 3/],
      signalled: ['run() { process.kill(process.pid, "SIGKILL"); }', /killed by SIGKILL/],
      throws: [
        "run: ({ token }) => new Promise(() => setTimeout(() => { throw new Error('bad ' + token); }))",
        /^bad \[redacted\]$/,
      ],
      heap: [
        'maxMemory: "192MB", run() { const all = []; while (all.length < 3e5) all.push(new Array(200).fill(1.5)); }',
        /its maxMemory of 192 MB/,
      ],
      buffers: [
        'maxMemory: "192MB", run() { const all = [Buffer.alloc(2e8, 1)]; spin(() => !all); }',
        /killed at \d+ MB, over its maxMemory of 192 MB/,
      ],
    };
    const jobs = Object.entries(crashes).map(([name, [rest]]) => isolated(name, rest));
    const site = createSite(await store.create(), `${jobs}, ${isolated("bystander", 'run: () => opened("end")')}`);
    const worker = await site.run("work", "--concurrency", "2");
    const bystander = await site.add("bystander");

    for (const [name, [, message]] of Object.entries(crashes)) {
      const { attempts } = await site.reached(await site.add(name, { token: "hunter2hunter2" }), "dead");
      expect(attempts).toMatchObject([{ outcome: "failed", error: { message: expect.stringMatching(message) } }]);
      if (name === "exits") expect(attempts[0].error.step).toBe("Parse");
    }
    site.open("end");

    await site.reached(bystander, "succeeded");
    expect(worker.stdout() + worker.stderr()).not.toContain("hunter2");
  });

  test("a crash in an atMostOnce step leaves the job to a person", async () => {
    const job = `{ name: "pay", isolation: "process", run: (_, ctx) => ctx.step("Charge", () => process.exit(0), { atMostOnce: true }) }`;
    const site = createSite(await store.create(), job);
    await site.run("work");

    expect((await site.reached(await site.add("pay"), "dead")).deadReason).toBe("review");
  });

  test("garbage does not count against the smallest cap", async () => {
    const churn =
      "run() { let kept; for (let i = 0; i < 5e5; i++) kept = new Array(200).fill(i); return kept.length; }";
    const site = createSite(await store.create(), isolated("churn", `maxMemory: "128MB", ${churn}`));
    await site.run("work");

    const job = await site.reached(await site.add("churn"), (job) => job.attempts[0]?.outcome);

    expect(job.attempts).toMatchObject([{ outcome: "succeeded", error: null }]);
  });

  test("an error left behind by an earlier job does not fail the next", async () => {
    const site = createSite(
      await store.create(),
      `${isolated("sloppy", 'run() { opened("stray").then(() => { throw new Error("stray"); }); }')},
       ${isolated("next", 'run() { mark("next"); return opened("end"); }')}`,
    );
    const worker = await site.run("work");
    await site.reached(await site.add("sloppy"), "succeeded");
    const id = await site.add("next");
    await site.marked("next");

    site.open("stray");
    await until(() => worker.stdout().includes("look for a missing await. stray"));
    site.open("end");

    await site.reached(id, "succeeded");
  });

  test("a step that spins is killed at its own timeout", async () => {
    const job = isolated("parse", 'run: (_, ctx) => ctx.step("Parse", () => spin(), { timeout: "100ms" })');
    const site = createSite(await store.create(), job, shortLease);
    await site.run("work");

    const { attempts } = await site.reached(await site.add("parse"), "dead");

    expect(attempts).toMatchObject([{ outcome: "timed-out", error: { step: "Parse" } }]);
  });

  test("it keeps its hard timeout while its worker is frozen", async () => {
    const site = createSite(
      await store.create(),
      isolated("endless", 'timeouts: { hard: "2500ms" }, run() { mark("child"); spin(); }'),
      shortLease,
    );
    const worker = await site.run("work");
    const id = await site.add("endless");
    const child = await site.marked("child");

    worker.kill("SIGSTOP");
    await until(() => !isAlive(child));
    worker.kill("SIGCONT");

    expect(outcomesOf(await site.reached(id, "dead"))).toEqual(["timed-out"]);
  });

  test("signals to the whole service let a job finish; the rest is told to stop and handed back", async () => {
    const site = createSite(
      await store.create(),
      `${isolated("finishes", 'run() { mark("child"); return opened("end"); }')},
       ${isolated("listens", 'run: (_, { signal }) => new Promise(() => { mark("child"); signal.onabort = () => mark("reason", signal.reason.message); })')}`,
    );
    const worker = await site.run("work");
    const ids = [await site.add("finishes"), await site.add("listens")];
    await until(() => site.marks("child").length === 2);

    for (const pid of [...site.marks("child"), worker.pid]) process.kill(pid, "SIGINT");
    await until(() => worker.stderr().includes("Stopping"));
    site.open("end");
    await site.reached(ids[0], "succeeded");
    worker.kill("SIGTERM");

    expect((await worker.exited).code).toBe(0);
    expect(site.marks("reason")).toEqual(["The worker is stopping."]);
    expect(outcomesOf(await site.getJob(ids[1]))).toEqual(["interrupted"]);
    expect(site.marks("child").filter(isAlive)).toEqual([]);
  });

  test("it sees .env, and what it prints does not spoil --json", async () => {
    const site = createSite(
      await store.create(),
      isolated("env", 'run() { console.log("not JSON"); return process.env.REGION; }'),
    );
    site.write(".env", "REGION=north");
    const worker = await site.run("work", "--json");

    expect((await site.reached(await site.add("env"), "succeeded")).result).toBe("north");
    await until(() => worker.stderr().includes("not JSON"));
  });
});
