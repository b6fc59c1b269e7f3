import { messageOf } from "../base/errors.js";
import { Lease } from "../engine/recover/lease.js";
import { LeaseThread } from "../engine/recover/thread/lease-thread.js";
import { ChildPool } from "../engine/run/isolation/child-pool.js";
import type { WorkerPlan } from "../engine/run/worker-options.js";
import { silentAfterMs } from "../engine/settings.js";
import type { Store } from "../engine/store.js";
import type { Task } from "../engine/task.js";
import { requireProductionSettings } from "../ops/doctor/production.js";
import type { AllSettings } from "../ops/settings.js";
import { startFeatures } from "./start-features.js";
import { createVitals, type Vitals } from "./vitals.js";

/** A process that the database knows of. */
export interface Registered {
  vitals: Vitals;
  lease: Lease;
  tasks: Task[];
  /** Null without a plan. */
  thread: LeaseThread | null;
  children: ChildPool | null;
  /** It does not reject. */
  deregister(): Promise<void>;
}

/** Takes a lease, publishes the config, and makes ready what a worker needs to run jobs. */
export async function register(
  store: Store,
  settings: AllSettings,
  plan: WorkerPlan | null,
  singleRun: boolean,
  soon = false,
): Promise<Registered> {
  const { logger } = settings;
  requireProductionSettings(settings, plan ? "worker" : "watchdog");
  const vitals = createVitals(store, settings);
  const { tasks, ...registration } = await startFeatures(vitals.db, settings, plan, {
    singleRun,
    soon,
    silentAfterMs: silentAfterMs(settings),
  });
  const thread = plan && new LeaseThread(settings, plan);
  const children = plan?.configFile ? new ChildPool(settings, { ...plan, configFile: plan.configFile }) : null;
  const channels = [...settings.alerts.channels.keys()].sort().join() || null;
  const lease = await Lease.take({ ...registration, logger, thread, channels, health: vitals.health });
  const deregister = () =>
    lease
      .release()
      .catch((error) =>
        logger.warn({}, `Could not sign off, so this process will be taken as lost: ${messageOf(error)}`),
      );
  // After the lease, so that waiting for a database does not start a process on every try.
  await children?.warmUp().catch(async (error) => {
    await Promise.all([children.close(), deregister()]);
    throw error;
  });
  return { vitals, lease, tasks, thread, children, deregister };
}
