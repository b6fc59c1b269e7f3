import { onTestFinished } from "vitest";
import { createWarden } from "../../src/index.js";
import { until } from "../support/wait.js";

/** A warden with quick checks that keeps its log lines, and is closed when the test ends. */
export function openWarden(database, config = {}) {
  const logs = [];
  const alerts = [];
  const line = (level) => (fields, message) => logs.push({ level, ...fields, message });
  const warden = createWarden({
    database: database.url ?? database,
    checkEvery: 100,
    logger: { debug: line("debug"), info: line("info"), warn: line("warn"), error: line("error") },
    alerts: { groupWait: 0, channels: { test: { send: async (alert) => void alerts.push(alert) } } },
    ...config,
  });
  const workers = [];
  onTestFinished(async () => {
    await Promise.all(workers.map((worker) => worker.stop({ timeout: 0 })));
    await warden.close();
  });
  return {
    ...warden,
    logs,
    alerts,
    async startWorker(options = undefined) {
      const worker = await warden.startWorker(options);
      workers.push(worker);
      return worker;
    },
    /** The job, once it is in the state or passes the check. */
    reached(id, wanted) {
      return until(async () => {
        const job = await warden.getJob(id);
        return (typeof wanted === "string" ? job?.state === wanted : job && wanted(job)) && job;
      });
    },
  };
}

export function outcomesOf(job) {
  return job.attempts.map((attempt) => attempt.outcome);
}

/** Resolves when the signal is aborted. */
export function aborted(signal) {
  return new Promise((resolve) =>
    signal.aborted ? resolve(signal.reason) : signal.addEventListener("abort", () => resolve(signal.reason)),
  );
}

export const never = () => new Promise(() => {});
