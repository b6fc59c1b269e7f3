import { once } from "node:events";
import { startAlerting } from "../alerts/alerting.js";
import { DeadManSwitch } from "../alerts/dead-man.js";
import { parseDuration } from "../base/duration.js";
import { after } from "../base/loop.js";
import { readOptions } from "../base/options.js";
import { formerNameDuties } from "../engine/recover/former-names.js";
import type { Lease } from "../engine/recover/lease.js";
import { Watchdog } from "../engine/recover/watchdog.js";
import { JobRunner } from "../engine/run/job-runner.js";
import { DEFAULT_STOP_TIMEOUT_MS, STOP_OVERTIME_MS, STOP_SIGN_OFF_MS } from "../engine/run/overdue.js";
import type { StopOptions, WorkerPlan } from "../engine/run/worker-options.js";
import type { Store } from "../engine/store.js";
import { adaptiveDuty } from "../features/adaptive/task.js";
import { batchDuty } from "../features/batches/task.js";
import { breakerDuty } from "../features/breaker/task.js";
import { monitorDuty } from "../features/monitors/task.js";
import { publishingDuty, scheduleDuty } from "../features/schedules/task.js";
import { statsDuty } from "../features/stats/task.js";
import { drillDuty } from "../ops/drill/task.js";
import type { AllSettings } from "../ops/settings.js";
import { enlist } from "./register.js";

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
  settings: AllSettings,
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
    rules: settings.rules,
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
