import { alertDefinition, startAlerting } from "../alerts/alerting.js";
import { DeadManSwitch } from "../alerts/dead-man.js";
import type { Settings } from "../client/config.js";
import { deploymentOf } from "../client/deployment.js";
import { withOnDeadJobs } from "../client/on-dead.js";
import { prepareSchedule } from "../client/schedule-options.js";
import { parseDuration } from "../core/duration.js";
import { messageOf } from "../core/errors.js";
import { readOptions } from "../core/options.js";
import type { Schedule } from "../core/schedule.js";
import { totalSlots } from "../core/slots.js";
import type { Definition } from "../store/definitions.js";
import { limitDefinitions } from "../store/limits.js";
import type { Store } from "../store/store.js";
import { adaptiveDuty } from "../watchdog/adaptive.js";
import { batchDuty } from "../watchdog/batches.js";
import { breakerDuty } from "../watchdog/breakers.js";
import { drillDuty } from "../watchdog/drills.js";
import { declareMonitors, monitorDefinitions, monitorDuty } from "../watchdog/monitors.js";
import { publishSchedules, scheduleDefinitions } from "../watchdog/publish-schedules.js";
import { publishingDuty, scheduleDuty } from "../watchdog/schedules.js";
import { statsDuty } from "../watchdog/stats.js";
import { retentionDefinition, Watchdog, watchdogDefinition } from "../watchdog/watchdog.js";
import { ChildPool } from "../worker/isolation/child-pool.js";
import { JobRunner } from "../worker/job-runner.js";
import { Lease } from "../worker/lease.js";
import { LeaseThread } from "../worker/liveness/lease-thread.js";
import type { StopOptions, WorkerPlan } from "../worker/worker-options.js";

export interface Started {
  lease: Lease;
  stop(options?: StopOptions): Promise<void>;
}

/** A process that the database knows of. */
export interface Enlisted {
  lease: Lease;
  schedules: Schedule[];
  /** Null without a plan. */
  thread: LeaseThread | null;
  children: ChildPool | null;
  /** It does not reject. */
  signOff(): Promise<void>;
}

/** Takes a lease, publishes the config, and makes ready what a worker needs to run jobs. */
export async function enlist(
  store: Store,
  settings: Settings,
  plan: WorkerPlan | null,
  definitions = definitionsOf(settings, plan),
): Promise<Enlisted> {
  const { logger } = settings;
  await declareMonitors(store, settings);
  const schedules = await Promise.all(
    [...settings.schedules.values()].map((each) => prepareSchedule(each, settings.keyring)),
  );
  const thread = plan && new LeaseThread(settings, plan);
  const children = plan?.configFile ? new ChildPool(settings, { ...plan, configFile: plan.configFile }) : null;
  const lease = await Lease.take({
    db: store,
    logger,
    role: plan ? "worker" : "watchdog",
    slots: plan ? totalSlots(plan.slots) : 0,
    timeoutMs: settings.workerTimeoutMs,
    definitions: [...definitions, ...scheduleDefinitions(schedules)],
    deployment: settings.configured ? deploymentOf(settings, process.env) : undefined,
    onPublish: (id) => publishSchedules(store.dialect, schedules, id),
    thread,
  });
  const signOff = () =>
    lease
      .release()
      .catch((error) =>
        logger.warn({}, `Could not sign off, so this process will be taken as lost: ${messageOf(error)}`),
      );
  // After the lease, so that waiting for a database does not start a process on every try.
  await children?.warmUp().catch(async (error) => {
    await Promise.all([children.close(), signOff()]);
    throw error;
  });
  return { lease, schedules, thread, children, signOff };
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

export function definitionsOf(settings: Settings, plan: WorkerPlan | null): Definition[] {
  if (!settings.configured) return [];
  const jobs = withOnDeadJobs(settings.jobs.values()).map(({ policy }): Definition => {
    return { kind: "job", name: policy.name, runs: plan?.policies.has(policy.name) ?? false, body: policy };
  });
  return [
    ...jobs,
    ...limitDefinitions(settings),
    alertDefinition(settings.alerts, settings.environment),
    retentionDefinition(settings.retention),
    watchdogDefinition(settings),
    ...monitorDefinitions(settings),
  ];
}
