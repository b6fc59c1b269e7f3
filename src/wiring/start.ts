import { once } from "node:events";
import { startAlerting } from "../alerts/alerting.js";
import { DeadManSwitch } from "../alerts/dead-man.js";
import type { Settings } from "../client/config.js";
import { parseDuration } from "../core/duration.js";
import { readOptions } from "../core/options.js";
import { DEFAULT_STOP_TIMEOUT_MS, STOP_OVERTIME_MS, STOP_SIGN_OFF_MS } from "../core/stop-times.js";
import type { Store } from "../store/store.js";
import { adaptiveDuty } from "../watchdog/adaptive.js";
import { batchDuty } from "../watchdog/batches.js";
import { breakerDuty } from "../watchdog/breakers.js";
import { drillDuty } from "../watchdog/drills.js";
import { formerNameDuties } from "../watchdog/former-names.js";
import { monitorDuty } from "../watchdog/monitors.js";
import { publishingDuty, scheduleDuty } from "../watchdog/schedules.js";
import { statsDuty } from "../watchdog/stats.js";
import { Watchdog } from "../watchdog/watchdog.js";
import { JobRunner } from "../worker/job-runner.js";
import type { Lease } from "../worker/lease.js";
import { after } from "../worker/loop.js";
import type { StopOptions, WorkerPlan } from "../worker/worker-options.js";
import { enlist } from "./enlist.js";

export interface Started {
  lease: Lease;
  stop(options?: StopOptions): Promise<void>;
}

/**
 * Starts a watchdog with its alerts and, given a plan, a worker beside them. `onGiveUp` is called if their stop runs
 * out of time with calls unanswered.
 */
export async function start(
  store: Store,
  settings: Settings,
  plan: WorkerPlan | null,
  onGiveUp: () => void,
): Promise<Started> {
  const { logger, checkEveryMs, environment } = settings;
  const { lease, schedules, thread, children, signOff } = await enlist(store, settings, plan);
  const runner =
    plan && thread && new JobRunner({ store, settings, lease, ...plan, deadlines: thread.deadlines, children });
  const deadMan = settings.deadManUrl && new DeadManSwitch(settings.deadManUrl, store, settings);
  const duties = [
    monitorDuty(store, settings),
    adaptiveDuty(store, settings),
    breakerDuty(store, logger),
    batchDuty(store, logger),
    statsDuty(store, settings),
    drillDuty(store, logger),
    scheduleDuty(store, settings),
    ...formerNameDuties(store, settings),
    ...(settings.jobs.size > 0 ? [publishingDuty(store, schedules, lease)] : []),
  ];
  const own = settings.configured ? { config: settings.alerts, environment } : null;
  const alerting = startAlerting({
    db: store,
    logger,
    checkEveryMs,
    workerTimeoutMs: settings.workerTimeoutMs,
    own,
    onChecked: () => deadMan?.passed("alerts"),
  });
  const watchdog = new Watchdog(store, settings, {
    duties,
    passenger: alerting,
    onChecked: () => deadMan?.passed("watchdog"),
  });
  const giveUp = new AbortController();
  let ended: Promise<void> | undefined;

  async function end(): Promise<void> {
    const endAll = async () => {
      await Promise.all([watchdog.stop(), alerting.stop(), deadMan?.stop(), children?.close(), signOff()]);
      await settings.errorHook?.flush();
      return true;
    };
    if (await Promise.race([endAll(), once(giveUp.signal, "abort").then(() => false)])) return;
    onGiveUp();
    logger.warn(
      { worker: lease.id },
      "Stopped without waiting any longer for the database or an alert channel. This process may be taken as lost.",
    );
  }

  return {
    lease,
    async stop(options) {
      const { timeout = DEFAULT_STOP_TIMEOUT_MS } = readOptions(options, "stop", ["timeout"]);
      const timeoutMs = parseDuration(timeout, "timeout");
      const endBy = performance.now() + timeoutMs + STOP_OVERTIME_MS;
      await runner?.stop(timeoutMs);
      ended ??= end();
      const cancel = after(Math.max(endBy - performance.now(), STOP_SIGN_OFF_MS), () => giveUp.abort());
      await ended.finally(cancel);
    },
  };
}
