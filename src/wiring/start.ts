import { startAlerting } from "../alerts/alerting.js";
import { DeadManSwitch } from "../alerts/dead-man.js";
import type { Settings } from "../client/config.js";
import { parseDuration } from "../core/duration.js";
import { readOptions } from "../core/options.js";
import type { Store } from "../store/store.js";
import { adaptiveDuty } from "../watchdog/adaptive.js";
import { batchDuty } from "../watchdog/batches.js";
import { breakerDuty } from "../watchdog/breakers.js";
import { drillDuty } from "../watchdog/drills.js";
import { monitorDuty } from "../watchdog/monitors.js";
import { publishingDuty, scheduleDuty } from "../watchdog/schedules.js";
import { statsDuty } from "../watchdog/stats.js";
import { Watchdog } from "../watchdog/watchdog.js";
import { JobRunner } from "../worker/job-runner.js";
import type { Lease } from "../worker/lease.js";
import type { StopOptions, WorkerPlan } from "../worker/worker-options.js";
import { enlist } from "./enlist.js";

export interface Started {
  lease: Lease;
  stop(options?: StopOptions): Promise<void>;
}

/** Starts a watchdog with its alerts and, given a plan, a worker beside them. */
export async function start(store: Store, settings: Settings, plan: WorkerPlan | null): Promise<Started> {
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
  let ended: Promise<void> | undefined;

  async function end(): Promise<void> {
    await Promise.all([watchdog.stop(), alerting.stop(), deadMan?.stop(), children?.close(), signOff()]);
    await settings.errorHook?.flush();
  }

  return {
    lease,
    async stop(options) {
      const { timeout = "25s" } = readOptions(options, "stop", ["timeout"]);
      await runner?.stop(parseDuration(timeout, "timeout"));
      ended ??= end();
      await ended;
    },
  };
}
