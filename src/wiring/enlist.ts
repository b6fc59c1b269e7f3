import { alertDefinition } from "../alerts/alerting.js";
import type { Settings } from "../client/config.js";
import { deploymentOf } from "../client/deployment.js";
import { withOnDeadJobs } from "../client/on-dead.js";
import { requireProductionSettings } from "../client/production.js";
import { prepareSchedule } from "../client/schedule-options.js";
import { messageOf } from "../core/errors.js";
import type { Schedule } from "../core/schedule.js";
import { totalSlots } from "../core/slots.js";
import type { Definition } from "../store/definitions.js";
import { limitDefinitions } from "../store/limits.js";
import type { Store } from "../store/store.js";
import { declareMonitors, monitorDefinitions } from "../watchdog/monitors.js";
import { publishSchedules, scheduleDefinitions } from "../watchdog/publish-schedules.js";
import { retentionDefinition, watchdogDefinition } from "../watchdog/watchdog.js";
import { ChildPool } from "../worker/isolation/child-pool.js";
import { Lease, type Registration } from "../worker/lease.js";
import { LeaseThread } from "../worker/liveness/lease-thread.js";
import type { WorkerPlan } from "../worker/worker-options.js";
import { adoptJobs } from "./adopt-jobs.js";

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
  definitions?: readonly Definition[],
): Promise<Enlisted> {
  const { logger } = settings;
  requireProductionSettings(settings, plan ? "worker" : "watchdog");
  const { schedules, ...registration } = await prepareRegistration(store, settings, plan, definitions);
  const thread = plan && new LeaseThread(settings, plan);
  const children = plan?.configFile ? new ChildPool(settings, { ...plan, configFile: plan.configFile }) : null;
  const lease = await Lease.take({ ...registration, logger, thread });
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

/** Declares the monitors, and works out what else the process puts on record. */
export async function prepareRegistration(
  store: Store,
  settings: Settings,
  plan: WorkerPlan | null,
  definitions: readonly Definition[] = definitionsOf(settings, plan),
): Promise<Registration & { schedules: Schedule[] }> {
  await declareMonitors(store, settings);
  await adoptJobs(store, settings);
  const schedules = await Promise.all(
    [...settings.schedules.values()].map((each) => prepareSchedule(each, settings.keyring)),
  );
  return {
    schedules,
    db: store,
    role: plan ? "worker" : "watchdog",
    slots: plan ? totalSlots(plan.slots) : 0,
    timeoutMs: settings.workerTimeoutMs,
    definitions: [...definitions, ...scheduleDefinitions(schedules)],
    deployment: settings.configured ? deploymentOf(settings, process.env) : undefined,
    onPublish: (id) => publishSchedules(store.dialect, schedules, id),
  };
}

export function definitionsOf(settings: Settings, plan: WorkerPlan | null): Definition[] {
  if (!settings.configured) return [];
  const jobs = withOnDeadJobs(settings.jobs.values()).map(({ policy, run }): Definition => {
    return {
      kind: "job",
      name: policy.name,
      runs: plan?.policies.has(policy.name) ?? false,
      yields: !run,
      body: policy,
    };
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
