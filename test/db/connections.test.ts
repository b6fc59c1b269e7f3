import { expect, it, onTestFinished } from "vitest";
import { silentLogger } from "../../src/base/logger.js";
import { Connections } from "../../src/db/postgres/connections.js";
import { sql } from "../../src/db/sql.js";
import { run } from "../../src/db/work.js";
import { defineJob } from "../../src/index.js";
import { count, spawnWarden } from "../engine/recover/scene.js";
import { openWarden, outcomesOf } from "../engine/wardens.js";
import { describePostgres, throughPgBouncer } from "../support/databases.js";
import { spawnNode } from "../support/processes.js";
import { startProxy } from "../support/proxy.js";
import { until } from "../support/wait.js";

const mail = defineJob({ name: "mail", run() {} });
const ours = "pg_stat_activity where datname = current_database() and application_name = 'jobwarden'";

describePostgres("broken connections", (store) => {
  it("a worker whose listening connection is terminated listens again", async ({ skip }) => {
    skip(throughPgBouncer, "A worker does not listen through a pooler.");
    const database = await store.create();
    const warden = openWarden(database, { jobs: [mail] });
    await warden.startWorker();
    const listener = async () => (await database.query(`select pid from ${ours} and query like 'listen%'`))[0]?.pid;
    const first = await until(listener);

    await database.query("select pg_terminate_backend($1)", [first]);
    await warden.reached((await warden.enqueue(mail)).id, "succeeded");
    await until(async () => ![first, undefined].includes(await listener()));
  });

  it("a worker that hears no notification finds jobs by polling", async ({ skip }) => {
    skip(throughPgBouncer, "A worker does not listen through a pooler.");
    const proxy = await startProxy((await store.create()).url);
    const warden = openWarden(proxy, { jobs: [mail] });
    const deaf = proxy.holdReplyTo("listen jobwarden");
    await warden.startWorker();
    await deaf;

    for (const input of [1, 2]) await warden.reached((await warden.enqueue(mail, input)).id, "succeeded");
  });

  it("a process lives through the end of its backends in mid-transaction, and records the outcome", async () => {
    const database = await store.create();
    const warden = openWarden(database);
    const { id } = await warden.enqueue(mail);
    const child = spawnWarden(database, {
      jobs: `[{ name: "mail", retry: "none", async run() {
        const told = signalled("SIGUSR2");
        say("running");
        await told;
        throw new Error("failed");
      } }]`,
    });
    await child.said("running");
    await database.query("begin");
    await database.query("select from jobwarden.jobs for update");
    child.kill("SIGUSR2");
    await until(async () => {
      await database.query("select pg_stat_clear_snapshot()");
      return count(database, `${ours} and wait_event_type = 'Lock'`);
    });

    await warden.close();
    await database.query(`select pg_terminate_backend(pid) from ${ours}`);
    await database.query("commit");
    expect(outcomesOf(await openWarden(database).reached(id, "dead"))).toEqual(["failed"]);
    child.kill("SIGTERM");
    expect((await child.exited).signal).toBe("SIGTERM");
  });

  it("connections that a failover left read-only are reopened, and no call fails", async ({ skip }) => {
    skip(throughPgBouncer, "Only the pooler can reopen its connections to the server.");
    const database = await store.create();
    const { id } = await openWarden(database).enqueue(defineJob({ name: "unwanted" }));
    const alter = `alter database ${new URL(database.url).pathname.slice(1)}`;
    await database.query(`${alter} set default_transaction_read_only = on`);
    const wardens = Array.from({ length: 4 }, () => openWarden(database, { jobs: [mail] }));
    // Reading fills each pool with sessions that stay read-only.
    await Promise.all(wardens.flatMap((warden) => Array.from({ length: 4 }, () => warden.getJob(id))));
    const [plain, keyed, admin, working] = wardens;
    await expect(openWarden(database).enqueue(mail)).rejects.toMatchObject({
      name: "DatabaseUnavailableError",
      message: expect.stringContaining("read-only"),
    });
    await database.query(`${alter} reset default_transaction_read_only`);

    const enqueued = [await plain.enqueue(mail), await keyed.enqueue(mail, 1, { key: "k" })];
    expect(await admin.jobs.cancel(id)).toMatchObject({ ids: [id] });
    await working.startWorker();
    for (const job of enqueued) await plain.reached(job.id, "succeeded");
  });
});

describePostgres("a call that waits in vain for one of the warden's own connections", (store) => {
  it.for([
    ["select 1", "The database is answering, but the process makes more calls"],
    ["select pg_advisory_xact_lock(1)", "All of them are waiting for an answer"],
  ])("says so while they are busy with %s", async ([statement, cause]) => {
    const database = await store.create();
    const connections = new Connections("here", { connectionString: database.url }, silentLogger);
    onTestFinished(() => connections.close());
    await database.query("begin");
    await database.query("select pg_advisory_xact_lock(1)");
    let [begun, busy] = [0, true];
    function* occupy() {
      begun++;
      while (busy) yield* run(statement === "select 1" ? sql`select 1` : sql`select pg_advisory_xact_lock(1)`);
    }
    const calls = [1, 2, 3].map(() => connections.transaction(occupy(), { mode: "write" }));
    await until(() => begun === 3);

    // A process that stands still for the whole wait sees no answer in it.
    const error = await until(async () => {
      const error = await connections.single(run(sql`select 1`), performance.now() + 50).catch((thrown) => thrown);
      return (statement !== "select 1" || !error.message.includes("All of them")) && error;
    });
    busy = false;
    await database.query("commit");
    await Promise.all(calls);

    expect(error).toMatchObject({ name: "DatabaseUnavailableError", message: expect.stringContaining(cause) });
    expect(error.message).toMatch(/^A call waited too long for one of this warden's 3 connections/);
  });
});

describePostgres("the warden's own pool", (store) => {
  it("keeps nothing of a caller's async context alive", async () => {
    const child = spawnNode(
      `import { AsyncLocalStorage } from "node:async_hooks";
      import { setFlagsFromString } from "node:v8";
      import { runInNewContext } from "node:vm";
      import { createWarden } from "jobwarden";
      setFlagsFromString("--expose-gc");
      const warden = createWarden({ database: ${JSON.stringify((await store.create()).url)}, logger: false });
      await warden.migrate();
      const context = new WeakRef({});
      await new Promise((done) => new AsyncLocalStorage().run(context.deref(), () => void warden.getJob("1").then(done)));
      await new Promise(setImmediate);
      runInNewContext("gc")();
      console.log(context.deref() ? "kept" : "freed");
      await warden.close();`,
    );
    await child.exited;
    expect(child.stdout() + child.stderr()).toBe("freed\n");
  });
});
