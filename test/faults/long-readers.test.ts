import { statSync } from "node:fs";
import { expect, it } from "vitest";
import { defineJob } from "../../src/index.js";
import { openWarden } from "../engine/wardens.js";
import { times } from "../limits/gauge.js";
import { describePostgres, describeSqlite } from "../support/databases.js";
import { until } from "../support/wait.js";

const job = defineJob({ name: "mail", run() {} });
const findingOf = async (warden, check) => (await warden.doctor()).findings.find((each) => each.check === check);

describePostgres("a snapshot that is held open", (store) => {
  it("is named by doctor, with the process that holds it, until it ends", async () => {
    const [database, busy] = [await store.create(), await store.create()];
    const warden = openWarden(database, { jobs: [job] });
    await warden.migrate();
    await database.query("begin isolation level repeatable read");
    const [{ pid }] = await database.query("select pg_backend_pid() as pid");
    expect(await findingOf(warden, "old-snapshot")).toBeUndefined();

    await busy.query("do $$ begin for i in 1..20000 loop perform pg_current_xact_id(); commit; end loop; end $$");
    expect(await findingOf(warden, "old-snapshot")).toMatchObject({
      severity: "warning",
      problem: expect.stringContaining(`process ${pid} (test)`),
      fix: expect.stringContaining(`pg_terminate_backend(${pid})`),
    });
    await database.query("commit");
    await until(async () => (await findingOf(warden, "old-snapshot")) === undefined);
  });
});

describeSqlite("a reader that stays in its transaction", (store) => {
  it("stops no write, is named by doctor once the log is large, and the log shrinks when it ends", async () => {
    const database = await store.create();
    const warden = openWarden(database, { jobs: [job] });
    const logBytes = () => statSync(`${database.url.slice("sqlite:".length)}-wal`).size;
    await warden.migrate();
    await database.query("begin");
    await database.query("select count(*) from jobwarden.jobs");

    const inputs = times(30, () => ".".repeat(1_000_000));
    while (logBytes() < 256 * 2 ** 20) await warden.enqueueMany(job, inputs);
    expect(await findingOf(warden, "sqlite-file")).toMatchObject({ fix: expect.stringContaining("End the reader") });

    await database.query("commit");
    for (const _ of times(2)) await warden.enqueue(job);
    expect(logBytes()).toBeLessThanOrEqual(64 * 2 ** 20);
    expect(await findingOf(warden, "sqlite-file")).toBeUndefined();
  });
});
