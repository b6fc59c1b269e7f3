import { once } from "node:events";
import { parseDuration } from "../base/duration.js";
import { after } from "../base/loop.js";
import { readOptions } from "../base/options.js";
import type { Lease } from "../engine/recover/lease.js";
import { JobRunner } from "../engine/run/job-runner.js";
import { DEFAULT_STOP_TIMEOUT_MS, STOP_OVERTIME_MS, STOP_SIGN_OFF_MS } from "../engine/run/overdue.js";
import type { StopOptions, WorkerPlan } from "../engine/run/worker-options.js";
import type { Store } from "../engine/store.js";
import { reportErrorsTo } from "../engine/telemetry/error-hook.js";
import type { AllSettings } from "../ops/settings.js";
import { Driver } from "./driver.js";
import { register } from "./register.js";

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
  const { logger } = settings;
  const { lease, tasks, thread, children, deregister } = await register(store, settings, plan, false);
  const runner =
    plan && thread && new JobRunner({ store, settings, lease, ...plan, deadlines: thread.deadlines, children });
  const observe = reportErrorsTo(settings.errorHook);
  const stopDriver = new Driver(store, settings, { tasks, observe, singleRun: false }).runForever();
  const giveUp = new AbortController();
  let ended: Promise<void> | undefined;

  async function end(): Promise<void> {
    const endAll = async () => {
      await Promise.all([stopDriver(), children?.close(), deregister()]);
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
