import type { Duration } from "../base/duration.js";
import { UsageError } from "../base/errors.js";
import { optional, readDurationAtLeast, readOptions } from "../base/options.js";
import { planWorker, type WorkerOptions, type WorkerPlan, workerOptionNames } from "../engine/run/worker-options.js";
import type { Settings } from "./config.js";
import { SHORTEST_LIMIT_MS } from "./once-times.js";

/** The options of `workOnce`. */
export interface WorkOnceOptions extends WorkerOptions {
  /** The call returns within this time, and hands back jobs that are still running. At least 1 s. Default: none. */
  timeLimit?: Duration;
  /** Aborting it hands running jobs back at once. The alerts are still sent. */
  signal?: AbortSignal;
}

/** What one `workOnce` has done. */
export interface WorkOnceSummary {
  /** `done`: nothing was left that could start. `more-work`: jobs kept coming. Otherwise what cut the run short. */
  ended: "done" | "more-work" | "time-limit" | "stopped" | "fault";
  succeeded: number;
  /** Failed attempts whose jobs will be tried again. */
  retrying: number;
  /** New dead letters. */
  dead: number;
  /** Jobs that were told to stop, and wait again with no attempt spent. */
  handedBack: number;
  /** Attempts taken from lost workers. Each also counts as `retrying` or `dead`. */
  rescued: number;
  /** One for each message and channel. */
  alertsSent: number;
  /** Those that their channel has not taken yet. A later run tries again. */
  alertsWaiting: number;
  /** What the run itself could not do, as sentences. A job's failure is none of these. */
  problems: string[];
  durationMs: number;
}

export interface OncePlan extends WorkerPlan {
  /** Infinity for none. */
  limitMs: number;
  signal: AbortSignal | undefined;
}

export function planOnce(options: unknown, settings: Settings): OncePlan {
  const { timeLimit, signal, ...worker } = readOptions(options, "workOnce", [
    ...workerOptionNames,
    "timeLimit",
    "signal",
  ]);
  if (signal !== undefined && !(signal instanceof AbortSignal)) {
    throw new UsageError("workOnce: signal must be an AbortSignal, such as that of an AbortController.");
  }
  const limitMs = optional(timeLimit, (value) => readDurationAtLeast(value, "timeLimit", SHORTEST_LIMIT_MS));
  return { ...planWorker(worker, settings), limitMs: limitMs ?? Number.POSITIVE_INFINITY, signal };
}
