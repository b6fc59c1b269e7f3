import { expect, it } from "vitest";
import { defineJob } from "../../src/index.js";
import { count, spawnWarden } from "../engine/recover/scene.js";
import { openWarden, outcomesOf } from "../engine/wardens.js";
import { describePostgres, throughPgBouncer } from "../support/databases.js";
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
