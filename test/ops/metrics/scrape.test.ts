import { spawnSync } from "node:child_process";
import { register } from "prom-client";
import { expect, test } from "vitest";
import { binOf } from "../../../src/features/stats/histogram.js";
import { defineJob, PermanentError, TransientError } from "../../../src/index.js";
import { histogram } from "../../../src/ops/metrics/families.js";
import { aborted, openWarden } from "../../engine/wardens.js";
import { describePostgres, describeSqlite, describeStores } from "../../support/databases.js";
import { promtoolPath } from "../../support/programs.js";
import { startProxy } from "../../support/proxy.js";
import { until } from "../../support/wait.js";

const AWKWARD = 'say "hi" \\ {é}';

const jobs = [
  defineJob({
    name: "mail",
    queue: "out",
    retry: { backoff: [1] },
    run(input, { attempt }) {
      if (input === "die") throw new PermanentError("no", { class: "auth" });
      if (input === "stumble" && attempt === 1) throw new TransientError("later", { class: "network" });
    },
  }),
  defineJob({ name: "hang", timeouts: { progress: 50 }, run: (_, ctx) => aborted(ctx.signal) }),
  defineJob({ name: AWKWARD, run() {} }),
];

const config = {
  jobs,
  queues: { out: { concurrency: 4, maxDepth: 500, rate: { limit: 600, per: "1m", burst: 100 } } },
  schedules: { nightly: { job: AWKWARD, cron: "0 0 1 1 *", timeZone: "UTC" } },
  monitors: { backup: { every: "1d" } },
};

/** Each series by its line's first part, without the prefix. */
async function scrape(warden): Promise<Record<string, number>> {
  const lines = (await warden.metrics()).matchAll(/^jobwarden_(.*) (\S+)$/gm);
  return Object.fromEntries([...lines].map(([, series, value]) => [series, Number(value)]));
}

function scrapeUntil(warden, series, value) {
  return until(async () => {
    const found = await scrape(warden);
    return found[series] === value && found;
  });
}

const mail = '{job_name="mail",queue="out"}';
const mailsThat = (state) => `jobs_finished_total{job_name="mail",state="${state}"}`;

describeStores("metrics", (store) => {
  async function busyDay() {
    const database = await store.create();
    const warden = openWarden(database, config);
    const worker = await warden.startWorker();
    await warden.enqueueMany("mail", ["ok", "stumble", "die"]);
    await warden.enqueue("hang");
    await warden.schedules.run("nightly");
    await warden.monitors.ping("backup");
    await warden.monitors.ping("from-a-ping", { create: true });
    await warden.schedules.set("for-a-customer", { job: AWKWARD, every: "1d" });
    await until(async () => (await warden.incidents.list({ open: true })).some(({ rule }) => rule === "dead-letters"));
    await until(async () => (await warden.schedules.get("nightly"))?.lastSuccessAt);
    await scrapeUntil(warden, mailsThat("succeeded"), 2);
    await scrapeUntil(warden, mailsThat("dead"), 1);
    return { database, warden, worker };
  }

  test("a process with only the database's address tells the whole state, also with every worker down", async () => {
    const { database, warden, worker } = await busyDay();
    expect(await scrapeUntil(warden, 'jobs_stuck{job_name="hang",queue="default"}', 1)).toMatchObject({
      'jobs_running{job_name="hang",queue="default"}': 1,
      'workers{role="worker"}': 1,
      worker_slots: 6,
    });
    await worker.stop({ timeout: 0 });
    await warden.enqueue("mail", "ok");
    await warden.enqueue("mail", "ok", { delay: "1h" });
    await warden.pause("default");

    const found = await scrape(openWarden(database, { alerts: undefined }));

    expect(found).toMatchObject({
      up: 1,
      healthy: 0,
      'workers{role="worker"}': 0,
      [`job_workers${mail}`]: 0,
      [`jobs_waiting${mail}`]: 2,
      [`jobs_due${mail}`]: 1,
      [`dead_letters${mail}`]: 1,
      'incidents_open{rule="dead-letters"}': 1,
      'incidents_open{rule="queue-full"}': 0,
      [mailsThat("cancelled")]: 0,
      'attempts_failed_total{job_name="mail",class="auth"}': 1,
      'attempts_failed_total{job_name="mail",class="network"}': 1,
      'job_duration_seconds_bucket{job_name="mail",le="+Inf"}': 2,
      'job_wait_seconds_count{job_name="mail"}': 2,
      'job_last_success_timestamp_seconds{job_name="hang",queue="default"}': 0,
      'concurrency_limit{scope="queue",name="out"}': 4,
      'concurrency_limit{scope="queue",name="default"}': 0,
      'rate_limit_per_second{scope="queue",name="out"}': 10,
      'paused{scope="queue",name="default"}': 1,
      'paused{scope="queue",name="out"}': 0,
      'queue_max_depth{queue="out"}': 500,
      'monitors{state="up"}': 2,
    });
    for (const series of [
      "last_check_timestamp_seconds",
      `job_last_success_timestamp_seconds${mail}`,
      'schedule_last_success_timestamp_seconds{schedule="nightly"}',
      'monitor_last_success_timestamp_seconds{monitor="backup"}',
    ]) {
      expect(Math.abs(Date.now() / 1000 - Number(found[series])), series).toBeLessThan(600);
    }
    expect(Object.keys(found).filter((series) => /from-a-ping|for-a-customer|[{,]job=/.test(series))).toEqual([]);
    expect(found).toHaveProperty("database_pool_wait_seconds");
    expect(Number(found.database_connections) > 0).toBe(store.kind === "postgres");
    expect(register.getMetricsAsArray()).toEqual([]);
  });

  test.skipIf(!promtoolPath)("promtool finds no fault, on an empty database or a busy one", async () => {
    const texts = [await openWarden(await store.create()).metrics(), await (await busyDay()).warden.metrics()];

    for (const input of texts) {
      const { status, stdout, stderr } = spawnSync(String(promtoolPath), ["check", "metrics"], { input });
      expect([status, `${stdout}${stderr}`]).toEqual([0, ""]);
    }
    expect(texts[1]).toContain(String.raw`job_name="say \"hi\" \\ {é}"`);
  });

  test("counters keep what was dismissed or pruned, and outlast the statistics", async () => {
    const { database, warden, worker } = await busyDay();
    const counted = async () =>
      Object.entries(await scrape(openWarden(database, config))).filter(([series]) =>
        /_(total|bucket|sum|count){job_name="mail"/.test(series),
      );
    await worker.stop({ timeout: 0 });
    const before = await counted();
    await warden.dead.dismiss({ all: true });
    await database.query("update jobwarden.stats set at = at - 8640000000 where width > 0");
    await database.query("update jobwarden.stats_state set memory = null");
    await database.query("delete from jobwarden.task_locks");

    await openWarden(database, { ...config, retention: { succeeded: "1ms", dismissed: "1ms" } }).startWatchdog();
    const isGone = async (rows) => (await database.query(`select 1 from jobwarden.${rows}`)).length === 0;
    await until(() => isGone("finished where state = 'succeeded'"));
    await until(() => isGone("stats where kind = 'job' and width > 0"));

    expect(await counted()).toEqual(before);
  });
});

describeSqlite("scrapes", (store) => {
  test("those that come together share one answer, and a later one sees news", async () => {
    const warden = openWarden(await store.create(), config);

    expect(warden.metrics()).toBe(warden.metrics());
    await warden.enqueue("mail", "ok");
    await scrapeUntil(warden, `jobs_waiting${mail}`, 1);
  });

  test("alerts that a channel refuses are counted", async () => {
    const channels = { down: { send: () => Promise.reject(new Error("refused")) } };
    const warden = openWarden(await store.create(), { jobs, alerts: { groupWait: 0, channels } });
    await warden.enqueue("mail", "die");
    await warden.startWorker();

    await scrapeUntil(warden, "alerts_undelivered", 1);
  });
});

describePostgres("metrics in an outage", (store) => {
  test.each(["cut", "swallow"])(
    "when the network does a %s they are up 0 and nothing else, and then come back",
    async (fault) => {
      const proxy = await startProxy((await store.create()).url);
      const warden = openWarden(proxy.url);
      await scrapeUntil(warden, "up", 1);

      proxy[fault]();
      expect(await scrapeUntil(warden, "up", 0)).toEqual({ up: 0 });
      expect(JSON.stringify(warden.logs)).toContain("Could not read the metrics");

      proxy.cut();
      proxy.restore();
      await scrapeUntil(warden, "up", 1);
    },
  );
});

test("a histogram's buckets add up, and its sum is within 5 %", () => {
  const bins = { [binOf(0)]: 1, [binOf(700)]: 2, [binOf(7_200_000)]: 1 };

  const { values } = histogram("t_seconds", "", [[{}, bins]]);

  const upTo = (le) => values.find(({ labels }) => labels.le === le)?.value;
  expect(["0.01", "0.5", "1", "3600", "+Inf"].map(upTo)).toEqual([1, 1, 3, 3, 4]);
  expect(Math.abs(Number(values.at(-2)?.value) / 7_201.4 - 1)).toBeLessThan(0.05);
});
