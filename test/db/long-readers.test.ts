import { statSync } from "node:fs";
import Sqlite from "better-sqlite3";
import pg from "pg";
import { afterAll, beforeAll, expect, it, onTestFinished } from "vitest";
import { startPostgres } from "../../scripts/postgres.js";
import { resolveRules } from "../../src/alerts/rule-options.js";
import { emptyRuleState, nextRuleState } from "../../src/features/stats/memory.js";
import { databasePressure } from "../../src/features/stats/rules/database-pressure.js";
import { defineJob } from "../../src/index.js";
import { times } from "../engine/claim/gauge.js";
import { openWarden } from "../engine/wardens.js";
import { openWatched, rounds } from "../features/stats/scene.js";
import { describePostgres, describeSqlite } from "../support/databases.js";
import { until } from "../support/wait.js";

const job = defineJob({ name: "mail", run() {} });
const findingOf = async (warden, check) => (await warden.doctor()).findings.find((each) => each.check === check);

describePostgres("a transaction that is held open", () => {
  // Transactions are counted for the whole server, so on the shared one these tests would age the others' snapshots.
  let server;
  beforeAll(async () => {
    server = await startPostgres({ durable: false });
  });
  afterAll(() => server?.stop());

  async function connect(database, name) {
    const client = new pg.Client({ connectionString: new URL(database, server.url).href, application_name: name });
    await client.connect();
    onTestFinished(() => client.end());
    return client;
  }

  it.each([
    ["reads", "postgres", "begin isolation level repeatable read"],
    ["has written", "postgres", "begin; select pg_current_xact_id()"],
    ["has written in another database", "template1", "begin; select pg_current_xact_id()"],
  ])("and %s is named by doctor, with its process, until it ends", async (_, database, begin) => {
    const warden = openWarden(server, { jobs: [job] });
    await warden.migrate();
    const [bystander, holder] = [await connect("postgres", "bystander"), await connect(database, "report")];
    await holder.query(begin);
    const [{ pid }] = (await holder.query("select pg_backend_pid() as pid")).rows;
    expect(await findingOf(warden, "old-snapshot")).toBeUndefined();

    await bystander.query("do $$ begin for i in 1..20000 loop perform pg_current_xact_id(); commit; end loop; end $$");
    await bystander.query("begin isolation level repeatable read; select 1");
    expect(await findingOf(warden, "old-snapshot")).toMatchObject({
      severity: "warning",
      problem: expect.stringContaining(`process ${pid} (report)`),
      fix: expect.stringContaining(`pg_terminate_backend(${pid})`),
    });
    for (const client of [holder, bystander]) await client.query("commit");
    await until(async () => (await findingOf(warden, "old-snapshot")) === undefined);
  });

  it("stops no job, and raises database-pressure once it lasts, unless it is a backup", async () => {
    const [bystander, holder] = [await connect("postgres", "bystander"), await connect("postgres", "pg_dump")];
    const warden = openWatched(server, { jobs: [job], rules: { "database-pressure": { oldSnapshot: 0 } } });
    const worker = await warden.startWorker();
    // The rule looks for snapshots while the statistics show jobs, and an open transaction delays those.
    await warden.reached((await warden.enqueue(job)).id, "succeeded");
    await until(async () => (await bystander.query("select from jobwarden.stats where kind = 'job'")).rowCount);
    // A transaction of the worker's that is under way meanwhile would be older still.
    await worker.stop();
    await holder.query("begin isolation level repeatable read; select 1");
    await bystander.query("do $$ begin for i in 1..20000 loop perform pg_current_xact_id(); commit; end loop; end $$");
    await warden.startWorker();
    await warden.reached((await warden.enqueue(job)).id, "succeeded");
    await rounds({ query: async (text) => (await bystander.query(text)).rows }, 2);
    expect(await warden.incidentRules()).toEqual([]);

    await holder.query("set application_name = report");
    expect(await warden.opened("database-pressure")).toMatchObject({
      summary: expect.stringContaining(`process ${holder.processID} (report) has held a snapshot`),
      firstAction: expect.stringContaining(`pg_terminate_backend(${holder.processID})`),
    });
    await holder.query("commit");
    await warden.resolved("database-pressure");
  });
});

it("a snapshot that has not lasted raises no alert, and is named in one that has another cause", () => {
  const reasonsWith = (lockWaiters) => {
    const database = { lockWaiters, longestLockWaitMs: 60_000, connections: 1, maxConnections: 97 };
    const oldestSnapshot = { kind: "slot", id: "standby", application: null, age: 20_000 };
    const facts = { now: 0, settings: resolveRules(undefined), types: [], database, oldestSnapshot };
    return databasePressure(facts, nextRuleState(emptyRuleState, facts)).map(({ reason }) => reason);
  };
  expect(reasonsWith(0)).toEqual([]);
  expect(reasonsWith(1)).toEqual([expect.stringContaining('the replication slot "standby" has held a snapshot')]);
});

describeSqlite("a reader that stays in its transaction", (store) => {
  it("stops no write, is named by doctor once the log is large, and the log shrinks when it ends", {
    timeout: 180_000,
  }, async () => {
    const database = await store.create();
    const warden = openWarden(database, { jobs: [job] });
    const path = database.url.slice("sqlite:".length);
    const logBytes = () => statSync(`${path}-wal`).size;
    await warden.migrate();
    await database.query("begin");
    await database.query("select count(*) from jobwarden.jobs");

    new Sqlite(path)
      .exec(`create table filler (bytes); insert into filler values (zeroblob(${256 * 2 ** 20}))`)
      .close();
    expect(await warden.enqueueMany(job, times(30))).toHaveLength(30);
    expect(logBytes()).toBeGreaterThan(256 * 2 ** 20);
    expect(await findingOf(warden, "sqlite-file")).toMatchObject({ fix: expect.stringContaining("End the reader") });

    await database.query("commit");
    for (const _ of times(2)) await warden.enqueue(job);
    expect(logBytes()).toBeLessThanOrEqual(64 * 2 ** 20);
    expect(await findingOf(warden, "sqlite-file")).toBeUndefined();
  });
});
