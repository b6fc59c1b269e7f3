import Sqlite from "better-sqlite3";
import { expect, it, onTestFinished, vi } from "vitest";
import { defineJob, TransientError } from "../../src/index.js";
import { count, quickRetry } from "../faults/scene.js";
import { times } from "../limits/gauge.js";
import { describePostgres, describeSqlite } from "../support/databases.js";
import { until } from "../support/wait.js";
import { openWarden } from "./wardens.js";

describeSqlite("query plans", (store) => {
  it("no statement reads its batch of rows once for every row of a table", async () => {
    const prepare = vi.spyOn(Sqlite.prototype, "prepare");
    onTestFinished(() => prepare.mockRestore());
    const database = await store.create();
    const job = defineJob({
      name: "mail",
      retry: { maxAttempts: 2, ...quickRetry },
      refs: (n) => ({ account: n }),
      async run(n, ctx) {
        await ctx.step("Send", () => n);
        if (n % 2) throw new TransientError("not now");
      },
    });
    const warden = openWarden(database, { jobs: [job], schedules: { often: { job, input: 0, every: "1s" } } });
    for (const _ of times(2)) await warden.enqueueMany(job, times(4), { key: String, onDuplicate: "replace" });
    await warden.startWorker();
    await until(async () => (await count(database, "jobwarden.finished")) > 4 && warden.alerts.length > 0);

    const texts = [...new Set(prepare.mock.calls.map(([text]) => text))].filter((text) => text.includes("jsonb_each"));
    const reader = new Sqlite(database.url.slice("sqlite:".length));
    onTestFinished(() => void reader.close());
    const isInnerLoop = (text) => {
      const loops = reader.prepare(`explain query plan ${text.replaceAll("?", "'1'")}`).all();
      return loops.some(
        (loop, index) =>
          loop.detail.includes("jsonb_each") &&
          loops.slice(0, index).some(({ parent, detail }) => parent === loop.parent && /^(SCAN|SEARCH)/.test(detail)),
      );
    };
    expect(texts.length).toBeGreaterThan(8);
    expect(texts.filter(isInnerLoop)).toEqual([]);
  });
});

describePostgres("query plans", (store) => {
  it("under an old snapshot, a claim does not read the claims that have ended", async () => {
    const [database, jobs] = [await store.create(), 600];
    const job = defineJob({ name: "mail", run() {} });
    const warden = openWarden(database, { jobs: [job], checkEvery: "1h" });
    await warden.enqueueMany(job, times(jobs));
    await database.query("analyze jobwarden.claims");
    await database.query("begin isolation level repeatable read");
    await database.query("select from jobwarden.jobs");
    await warden.startWorker({ concurrency: 1 });
    await until(async () => (await warden.jobs.list({ state: "succeeded", limit: jobs })).length === jobs);
    await warden.close();
    await database.query("commit");

    const read = await until(async () => {
      const [index] = await database.query(
        "select idx_scan, idx_tup_read from pg_stat_user_indexes where indexrelname = 'claims_pkey'",
      );
      return Number(index.idx_scan) >= jobs && Number(index.idx_tup_read);
    });
    expect(read).toBeLessThan((jobs * jobs) / 8);
  });
});
