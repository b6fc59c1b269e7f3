import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { DAY, HOUR, MINUTE } from "../../base/duration.js";
import { type Logger, silentLogger } from "../../base/logger.js";
import { Loop } from "../../base/loop.js";
import { generateKey } from "../../base/secrets/seal.js";
import { parseTarget } from "../../db/target.js";
import { databaseTime } from "../../db/work.js";
import { openStore } from "../../engine/schema/open.js";
import { type Bucket, emptyJobBucket, startOf } from "../../features/stats/buckets.js";
import { binOf, type Histogram } from "../../features/stats/histogram.js";
import { addBuckets } from "../../features/stats/queries.js";
import { assertOk, channel, createWarden, defineJob, type RuleName, type Warden } from "../../index.js";
import { ABOUT_REPORT, HANGS_AT, ROWS } from "./hung-report.js";
import { ACCOUNTS } from "./stage.js";

const TROUBLES: readonly RuleName[] = ["dead-letters", "stuck", "missed-run"];
const TRAFFIC_EVERY_MS = 500;

interface Work {
  account: string;
  /** How the service that the job calls answers: its first try alone, or with `always` every one. */
  answer?: number;
  always?: boolean;
  hangs?: boolean;
}

/** The sample's steady work: how many of each job come in a minute, and about how long one takes. */
const STEADY = [
  { name: "send-receipt", queue: "mail", perMinute: 24, takesMs: 300 },
  { name: "send-welcome-mail", queue: "mail", perMinute: 4, takesMs: 400 },
  { name: "deliver-webhook", queue: "default", perMinute: 40, takesMs: 150 },
  { name: "resize-image", queue: "default", perMinute: 16, takesMs: 2_500 },
] as const;

/** When the customers' endpoints had their bad hour, counted back from now. */
const TROUBLE = { fromMs: 7 * HOUR, toMs: 6 * HOUR, name: "deliver-webhook" };

/**
 * A small shop's jobs, live on an empty database. The welcome mails have died of a revoked key and two webhooks of a
 * lost endpoint. A report hangs, and the stock count misses its runs behind it.
 */
export async function startSample(database: string, logger: Logger) {
  await addHistory(database);
  const warden = createWarden({
    database,
    environment: "demo",
    release: "4f2a9c1",
    jobs: defineSampleJobs(),
    queues: { reports: { concurrency: 1 }, mail: { rate: { limit: 20, per: "1s" }, maxDepth: 10_000 } },
    schedules: {
      "stock-count": { job: "count-stock", every: "10s", grace: "2s" },
      "nightly-purge": { job: "purge-sessions", cron: "30 3 * * *", timeZone: "Europe/Berlin" },
    },
    monitors: { "db-backup": { every: "1d", grace: "1h", feature: "Backups", owner: "Engineering" } },
    alerts: {
      channels: { team: channel(() => {}) },
      groupWait: "1s",
      // These would compare the live work with the made-up history.
      rules: { "throughput-drop": false, "duration-drift": false },
    },
    checkEvery: "1s",
    logger: false,
    encryptionKeys: [generateKey()],
  });
  const worker = await startTroubles(warden).catch(async (error) => {
    await warden.close();
    throw error;
  });
  const traffic = new Loop({ task: "enqueue sample work", logger, runOnce: () => addTraffic(warden) });
  return {
    warden,
    /** True once the dead letters, the stuck job and the missed run each have an open incident. */
    async isReady() {
      const open = await warden.incidents.list({ open: true });
      return TROUBLES.every((rule) => open.some((incident) => incident.rule === rule));
    },
    async stop() {
      await traffic.stop();
      await worker.stop({ timeout: 0 });
      await warden.close();
    },
  };
}

async function addHistory(database: string): Promise<void> {
  const store = openStore(parseTarget(database, process.env.JOBWARDEN_SCHEMA), silentLogger);
  await store
    .write(function* () {
      const now = yield* databaseTime();
      yield* addBuckets(sampleHistory(now), now);
    })
    .finally(() => store.close());
}

async function startTroubles(warden: Warden) {
  await warden.enqueue("export-report", { account: "acme", hangs: true });
  const mails = ACCOUNTS.map((account) => ({ account, answer: 401, apiKey: `sample-key-of-${account}` }));
  await warden.enqueueMany("send-welcome-mail", mails);
  const events = ACCOUNTS.slice(-2).map((account) => ({ account, answer: 404, always: true }));
  await warden.enqueueMany("deliver-webhook", events);
  const worker = await warden.startWorker({ concurrency: 12 });
  await warden.schedules.run("nightly-purge", { by: "dana", reason: "first run after the deploy" });
  await warden.monitors.ping("db-backup", { duration: "4m12s", body: "Wrote 2.1 GB to the backup store." });
  return worker;
}

async function addTraffic(warden: Warden): Promise<number> {
  for (const { name, perMinute } of STEADY) {
    if (Math.random() >= (perMinute * TRAFFIC_EVERY_MS) / 60_000) continue;
    const account = ACCOUNTS[Math.floor(Math.random() * ACCOUNTS.length)];
    const stumbles = name === "deliver-webhook" && Math.random() < 0.04;
    await warden.enqueue(name, stumbles ? { account, answer: 503 } : { account });
  }
  return TRAFFIC_EVERY_MS;
}

/** Each fault strikes a job once, so that a requeue or a restart from the dashboard mends it. */
function defineSampleJobs() {
  const struck = new Set<string>();
  const strikes = (id: string) => !struck.has(id) && Boolean(struck.add(id));
  const refs = ({ account }: Work) => ({ account });

  const calling = ({ name, queue, takesMs }: (typeof STEADY)[number], step: string, about: object) =>
    defineJob<Work>({
      name,
      queue,
      refs,
      retry: { backoff: ["3s"] },
      ...about,
      async run({ answer, always }, ctx) {
        await ctx.step("Load the account", ({ signal }) => sleep(20, undefined, { signal }));
        await ctx.step(step, async ({ signal }) => {
          await sleep(takesMs * (0.5 + Math.random()), undefined, { signal });
          if (answer && (always || strikes(ctx.id))) assertOk(new Response(null, { status: answer }));
        });
      },
    });

  const [receipt, welcome, webhook, image] = STEADY;
  return [
    calling(receipt, "Send e-mail", { feature: "Billing", owner: "Support" }),
    calling(welcome, "Send e-mail", {
      feature: "Onboarding",
      owner: "Support",
      firstAction: "Check the mail provider's API key, then requeue the dead letters.",
    }),
    calling(webhook, "Post the event", {
      feature: "Integrations",
      owner: "Engineering",
      firstAction: "Ask the customer for the endpoint's new address. If it is gone for good, dismiss these.",
    }),
    calling(image, "Make thumbnails", { feature: "Uploads", concurrency: 4 }),
    defineJob<Work>({
      name: "export-report",
      queue: "reports",
      timeouts: { progress: "3s", hard: "24h" },
      refs,
      ...ABOUT_REPORT,
      async run({ hangs }, ctx) {
        const total = await ctx.step("Fetch rows", () => ROWS);
        await ctx.step("Export to PDF", async ({ signal }) => {
          for (let done = Number(ctx.checkpoint ?? 0); done < total; ) {
            if (hangs && done === HANGS_AT && strikes(ctx.id)) await once(signal, "abort");
            await sleep(100, undefined, { signal });
            done = Math.min(done + HANGS_AT / 5, total);
            ctx.progress({ done, total, checkpoint: done });
          }
        });
        await ctx.step("Send e-mail", () => {}, { atMostOnce: true });
      },
    }),
    defineJob({
      name: "count-stock",
      queue: "reports",
      feature: "Inventory",
      owner: "Operations",
      firstAction: "See what holds up the reports queue.",
      run: (_, { signal }) => sleep(500, undefined, { signal }),
    }),
    defineJob({ name: "purge-sessions", run: (_, { signal }) => sleep(200, undefined, { signal }) }),
  ];
}

/** A made-up week for the charts: work that rises by day and falls by night, and one hour of retries. */
function sampleHistory(now: number): Bucket[] {
  const buckets: Bucket[] = [];
  for (let at = startOf(now - 7 * DAY, HOUR); at < startOf(now, MINUTE); ) {
    const width = now - at > DAY + HOUR ? HOUR : now - at > 4 * HOUR ? 10 * MINUTE : MINUTE;
    buckets.push(...bucketsAt(at, width / MINUTE, now - at));
    at += width;
  }
  return buckets;
}

function bucketsAt(at: number, minutes: number, ageMs: number): Bucket[] {
  const load = 0.7 + 0.3 * Math.cos((2 * Math.PI * ageMs) / DAY);
  const troubled = ageMs <= TROUBLE.fromMs && ageMs > TROUBLE.toMs;
  const about = (count: number) => Math.floor(count * (0.85 + 0.3 * Math.random()) + Math.random());

  const jobs = STEADY.map(({ name, queue, perMinute, takesMs }): Bucket => {
    const failing = troubled && name === TROUBLE.name;
    const succeeded = about(perMinute * minutes * load);
    const failed = about(succeeded * (failing ? 0.6 : name === TROUBLE.name ? 0.04 : 0.002));
    const dead = failing ? about(failed * 0.02) : 0;
    const body = {
      ...emptyJobBucket(queue),
      ...{ succeeded, dead, failed, errors: failed > 0 ? { unavailable: failed } : {} },
      retries: { 0: succeeded + dead - failed, 1: failed },
      duration: spread(succeeded, takesMs),
      wait: spread(succeeded, failing ? 9_000 : 12),
      toSuccess: spread(succeeded, takesMs + (failing ? 12_000 : 12)),
    };
    return { kind: "job", name, at, body };
  });
  const queues = ["mail", "default"].map((name) => {
    const due = about(troubled && name === "default" ? 40 : load);
    const body = { waiting: due + about(1), due, running: about(3 * load), oldestDueAgeMs: due * 300 };
    return { kind: "queue" as const, name, at, body };
  });
  const running = queues.reduce((sum, { body }) => sum + body.running, 0);
  // With no `maxConnections`, the server's own figures read as unknown.
  const server = { connections: 0, maxConnections: 0, lockWaiters: 0, longestLockWaitMs: 0, slowQueries: 0 };
  const sums = { longestQueryMs: 0, deadlocks: 0, transactions: 0, activeMs: 0 };
  const body = { ...server, ...sums, running, poolWaitMs: about(troubled ? 6 : 1) };
  return [...jobs, ...queues, { kind: "database", name: "", at, body }];
}

function spread(count: number, aroundMs: number): Histogram {
  const fifth = Math.floor(count / 5);
  return { [binOf(aroundMs * 0.6)]: fifth, [binOf(aroundMs)]: count - 2 * fifth, [binOf(aroundMs * 1.5)]: fifth };
}
