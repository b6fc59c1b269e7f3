import { existsSync, readdirSync } from "node:fs";
import { dirname } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { createWarden, defineJob, PermanentError } from "../../../src/index.js";
import { openWarden } from "../../engine/wardens.js";
import { describePostgres, describeSqlite, describeStores } from "../../support/databases.js";
import { startHttp } from "../../support/servers.js";
import { until } from "../../support/wait.js";

const job = (name, options = {}) => defineJob({ name, owner: "Support", run() {}, ...options });
const about = (report, check) => report.findings.filter((finding) => finding.check === check);

function fromDatabaseAlone(database) {
  const warden = createWarden({ database: database.url, logger: false });
  onTestFinished(() => warden.close());
  return warden;
}

describeStores("doctor", (store) => {
  test("a sound set-up has no finding, from its config and from the database alone", async () => {
    const database = await store.create();
    const deadMan = await startHttp();
    const warden = openWarden(database, {
      jobs: [job("report")],
      queues: { default: { concurrency: 2, maxDepth: 1000 } },
      deadManUrl: deadMan.url,
    });
    await warden.startWorker();

    const options = { strict: true, webConnections: 5 };
    expect(await warden.doctor(options)).toMatchObject({ ok: true, source: "config", findings: [] });
    expect(await fromDatabaseAlone(database).doctor(options)).toMatchObject({ source: "database", findings: [] });
  });

  test("it makes no tables, and warnings fail it only when it is strict", async () => {
    const database = await store.create({ bare: true });
    const retry = { maxAttempts: 5, backoff: ["10m"], deadline: "25m" };
    const warden = openWarden(database, { jobs: [job("report", { owner: undefined, retry })], alerts: {} });
    const report = await warden.doctor({ webConnections: 5 });

    expect(report.findings.map(({ check, severity }) => `${severity} ${check}`)).toEqual([
      ...["schema", "channels", "dead-man", "retry-plan", "queue-caps", "owners"].map((check) => `warning ${check}`),
      "advice queue-caps",
    ]);
    expect(about(report, "retry-plan")[0].fix).toBe('Raise retry.deadline to "51m", or lower retry.maxAttempts to 3.');
    expect(report).toMatchObject({ ok: true, database: { schemaVersion: 0 } });
    expect((await warden.doctor({ strict: true })).ok).toBe(false);
    expect((await warden.migrate()).from).toBe(0);
  });

  test("a variable that is not set is an error, here and as a worker saw it, and no value is shown", async () => {
    const database = await store.create();
    onTestFinished(() => void vi.unstubAllEnvs());
    vi.stubEnv("DOCTOR_SET", "hunter2-value").stubEnv("DOCTOR_EMPTY", "");
    const warden = openWarden(database, { jobs: [job("mail", { env: ["DOCTOR_SET", "DOCTOR_EMPTY"] })] });
    await warden.startWorker();
    const own = await warden.doctor();
    vi.unstubAllEnvs();

    for (const report of [own, await fromDatabaseAlone(database).doctor()]) {
      expect(report.ok).toBe(false);
      expect(about(report, "env")).toMatchObject([
        { severity: "error", subjects: ["mail"], problem: expect.stringMatching(/^DOCTOR_EMPTY is not set/) },
      ]);
      expect(JSON.stringify(report)).not.toContain("hunter2");
    }
  });

  test("a job with no worker is found, unless this deploy brings it with its handler", async () => {
    const database = await store.create();
    const before = openWarden(database, { jobs: [job("report")] });
    await (await before.startWorker()).stop();
    await before.enqueue(job("forgotten"), {});
    const next = openWarden(database, { jobs: [job("report"), job("new"), job("bare", { run: undefined })] });

    expect(about(await next.doctor(), "workers")).toMatchObject([
      {
        subjects: ["bare", "forgotten", "report"],
        problem: expect.stringContaining('waiting for the job "forgotten"'),
      },
    ]);
  });

  test("unsealed secrets and old dead letters are found, and sealed and recent ones are not", async () => {
    const database = await store.create();
    const fail = job("fail", { run: () => Promise.reject(new PermanentError("no")) });
    const sealing = openWarden(database, { jobs: [fail], encryptionKeys: [Buffer.alloc(32).toString("base64")] });
    await sealing.startWorker();
    await sealing.reached((await sealing.enqueue(fail, { password: "hunter2" })).id, "dead");
    const fresh = await sealing.doctor();
    expect([...about(fresh, "secrets"), ...about(fresh, "dead-letters")]).toEqual([]);

    await openWarden(database).enqueue(fail, { password: "hunter2" }, { delay: "1h" });
    await database.query("update jobwarden.finished set ended_at = ended_at - 2678400000");
    const report = await sealing.doctor();
    expect(about(report, "secrets")[0].problem).toContain("unsealed in 1 record");
    expect(about(report, "dead-letters")[0].problem).toContain("1 dead letter older than 30 d, the oldest from 31 d");
  });

  test("timeouts are proposed from recent successes, without the outlier", async () => {
    const database = await store.create();
    const report = job("report", { timeouts: { hard: "45s" } });
    const warden = openWarden(database, { jobs: [report] });
    const ids = (await warden.enqueueMany(report, Array(40).fill({}))).map(({ id }) => id);
    await warden.startWorker({ concurrency: 20 });
    await until(async () => (await warden.jobs.list({ state: "succeeded" })).length === 40);
    await database.query("update jobwarden.finished set started_at = ended_at - 40000");
    await database.query(`update jobwarden.finished set started_at = ended_at - 900000 where id = ${ids[0]}`);

    expect(about(await warden.doctor(), "timeouts")).toMatchObject([
      {
        severity: "warning",
        problem: expect.stringContaining('39 normal runs of "report" took 40 s (1 outlier left out)'),
        fix: expect.stringContaining('{ soft: "1m", hard: "3m" }'),
      },
    ]);
  });

  test("a live worker with no lease thread is found", async () => {
    const database = await store.create();
    const warden = openWarden(database);
    await warden.migrate();
    await database.query(`insert into jobwarden.workers
      (id, role, state, host, pid, slots, timeout_ms, started_at, renewed_at, thread_fault)
      values ('w1', 'worker', 'live', 'h', 1, 3, 600000, 0, ${Date.now()}, 'It could not connect.')`);

    expect(about(await warden.doctor(), "lease-thread")).toMatchObject([{ subjects: ["w1"] }]);
  });

  test("tables of a later jobwarden and a schedule's bad input are errors", async () => {
    const database = await store.create();
    const warden = openWarden(database, {
      jobs: [job("report")],
      schedules: { nightly: { job: "report", every: "1d", input: { at: new Map() } } },
    });
    await warden.migrate();
    await database.query("insert into jobwarden.migrations values (99, 99, 0)");

    expect((await warden.doctor()).findings.filter(({ severity }) => severity === "error")).toMatchObject([
      { check: "database", problem: expect.stringContaining("Upgrade the jobwarden package") },
      { check: "config", problem: expect.stringContaining('Schedule "nightly"') },
    ]);
  });
});

describeSqlite("doctor", (store) => {
  test("it makes no file, and leaves the application's own as it is", async () => {
    const database = await store.create();
    const path = database.url.slice("sqlite:".length);
    const warden = openWarden(database);
    await warden.doctor();
    await warden.setup.export();
    expect(existsSync(path)).toBe(false);

    await database.query("create table accounts (id integer)");
    await warden.doctor();
    expect(await database.query("pragma journal_mode")).toEqual([{ journal_mode: "delete" }]);
    expect(readdirSync(dirname(path))).toEqual(["jobs.db"]);
    const lost = await openWarden(`sqlite:${path}-folder/jobs.db`).doctor();
    expect(about(lost, "sqlite-file")).toMatchObject([{ severity: "error" }]);
  });
});

describePostgres("doctor", (store) => {
  test("the connection sum goes by what it is told, and else by the live workers", async () => {
    const warden = openWarden(await store.create(), { jobs: [job("report")] });
    await warden.startWorker({ concurrency: 4 });
    await warden.startWorker({ concurrency: 4 });
    await warden.startWatchdog();
    const { connections } = await warden.doctor();
    expect(connections).toMatchObject({ jobs: 8, ours: 15, total: connections.web + 23 });

    const planned = await warden.doctor({ webConnections: 10, workers: 2, concurrency: connections.available });
    expect(planned.ok).toBe(false);
    expect(about(planned, "connections")[0].fix).toContain(`to ${Math.floor(connections.available / 2) - 15} or less`);
  });

  test("with the database out of reach, it still checks the config and shows no password", async () => {
    const url = new URL((await store.create()).url);
    url.pathname = "no_such_database";
    url.password ||= "hunter2";
    const report = await openWarden(url.href, { jobs: [job("report", { owner: undefined })] }).doctor();

    expect(report).toMatchObject({ ok: false, connections: null, database: { schemaVersion: null } });
    expect(report.findings.map(({ check }) => check)).toEqual(expect.arrayContaining(["database", "owners"]));
    expect(JSON.stringify(report)).not.toContain(`:${url.password}@`);
  });
});

test("env takes names, and does not repeat a value given in place of one", () => {
  for (const value of ["smtp://user:hunter2@mail", undefined]) {
    expect(() => job("mail", { env: [value] })).toThrow(/env\[0\] must be the name of a variable(?!.*hunter2)/);
  }
});
