import { alertDefinition } from "../alerts/alerting.js";
import { messageOf } from "../base/errors.js";
import { limitDefinitions } from "../engine/claim/limits/queries.js";
import { totalSlots } from "../engine/claim/slots.js";
import type { Definition } from "../engine/job/definitions.js";
import { adoptJobs } from "../engine/recover/adopt-jobs.js";
import { Lease, type Registration } from "../engine/recover/lease.js";
import { LeaseThread } from "../engine/recover/lease-thread.js";
import { retentionDefinition, watchdogDefinition } from "../engine/recover/watchdog.js";
import { ChildPool } from "../engine/run/isolation/child-pool.js";
import type { WorkerPlan } from "../engine/run/worker-options.js";
import { withOnDeadJobs } from "../engine/settle/on-dead-jobs.js";
import type { Store } from "../engine/store.js";
import { declareMonitors, monitorDefinitions } from "../features/monitors/task.js";
import { prepareSchedule } from "../features/schedules/options.js";
import { publishSchedules, scheduleDefinitions } from "../features/schedules/publish.js";
import type { Schedule } from "../features/schedules/schedule.js";
import { requireProductionSettings } from "../ops/doctor/production.js";
import { deploymentOf } from "../ops/export/deployment.js";
import type { AllSettings } from "../ops/settings.js";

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
  settings: AllSettings,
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
  settings: AllSettings,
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

export function definitionsOf(settings: AllSettings, plan: WorkerPlan | null): Definition[] {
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
