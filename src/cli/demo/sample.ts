import { type Logger, silentLogger } from "../../base/logger.js";
import { Loop } from "../../base/loop.js";
import { generateKey } from "../../base/secrets/seal.js";
import { parseTarget } from "../../db/target.js";
import { databaseTime } from "../../db/work.js";
import { openStore } from "../../engine/schema/open.js";
import { addBuckets } from "../../features/stats/queries.js";
import { channel, createWarden, type RuleName, type Warden } from "../../index.js";
import { sampleHistory } from "./sample-history.js";
import { defineSampleJobs, STEADY } from "./sample-jobs.js";

const ACCOUNTS = "acme birch cedar delta ember fjord grove heron iris juno kiln lotus".split(" ");
const TROUBLES: readonly RuleName[] = ["dead-letters", "stuck", "missed-run"];
const TRAFFIC_EVERY_MS = 500;

interface Sample {
  warden: Warden;
  /** True once the dead letters, the stuck job and the missed run each have an open incident. */
  isReady(): Promise<boolean>;
  stop(): Promise<void>;
}

/**
 * A small shop's jobs, live on an empty database. The welcome mails have died of a revoked key and two webhooks of a
 * lost endpoint. A report hangs, and the stock count misses its runs behind it.
 */
export async function startSample(database: string, logger: Logger = silentLogger): Promise<Sample> {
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
  const store = openStore(parseTarget(database), silentLogger);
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
