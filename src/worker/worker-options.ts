import type { Settings } from "../client/config.js";
import type { Room } from "../core/claim.js";
import type { Duration } from "../core/duration.js";
import { UsageError } from "../core/errors.js";
import type { JobPolicy } from "../core/job-policy.js";
import { didYouMean } from "../core/nearest.js";
import { optional, readInteger, readList, readName, readOptions } from "../core/options.js";
import { slotsFor } from "../core/slots.js";

export interface WorkerOptions {
  /** How many jobs this worker runs at once. Default: 3 for each queue that it serves. */
  concurrency?: number;
  /** Default: every queue that has a job with a handler. */
  queues?: readonly string[];
}

export interface StopOptions {
  /** How long running jobs may take to finish before they are handed back. Default 25 s. */
  timeout?: Duration;
}

/** A running worker, with its watchdog. */
export interface Worker {
  /** Changes if the worker is declared lost and goes on. */
  readonly id: string;
  readonly queues: readonly string[];
  /** The names of the jobs that it runs. */
  readonly jobs: readonly string[];
  readonly concurrency: number;
  /** Stops claiming, lets jobs finish, and hands the rest back with no attempt spent. */
  stop(options?: StopOptions): Promise<void>;
}

export interface WorkerPlan {
  queues: string[];
  policies: Map<string, JobPolicy>;
  slots: Room;
}

export function planWorker(options: unknown, settings: Settings): WorkerPlan {
  const given = readOptions(options, "startWorker", ["concurrency", "queues"]);
  const concurrency = optional(given.concurrency, (value) => readInteger(value, "concurrency", 1, 10_000));
  const runnable = [...settings.jobs.values()].filter((job) => job.run).map((job) => job.policy);
  if (runnable.length === 0) {
    throw new UsageError(
      "There is no job to run. List jobs under `jobs` in the config, each with `run` or `implement`.",
    );
  }
  const known = [...new Set(runnable.map((policy) => policy.queue))];
  const asked = [...new Set(readList(given.queues, "queues", readName))];
  for (const queue of asked.filter((name) => !known.includes(name))) {
    const hint = didYouMean(queue, known) || ` The queues are: ${known.join(", ")}.`;
    throw new UsageError(`No job with a handler is in a queue named "${queue}".${hint}`);
  }
  const queues = asked.length > 0 ? asked : known;
  const policies = new Map(
    runnable.filter((policy) => queues.includes(policy.queue)).map((policy) => [policy.name, policy]),
  );
  return { queues, policies, slots: slotsFor(queues, concurrency) };
}
