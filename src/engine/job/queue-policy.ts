import type { Duration } from "../../base/duration.js";
import { UsageError } from "../../base/errors.js";
import {
  asGiven,
  byName,
  didYouMean,
  duration,
  integer,
  orElse,
  orNull,
  type Readers,
  readAll,
  readFlag,
} from "../../base/options.js";
import { type Rate, type RateOptions, readRate } from "../../base/token-bucket.js";
import { readWindow, type Window, type WindowOptions } from "../claim/limits/window.js";
import {
  type Admission,
  admissionOptionNames,
  type IntakeOptions,
  readAdmission,
} from "../enqueue/backpressure/options.js";

/** A queue's limits, in the config's `queues`. */
export interface QueueOptions extends IntakeOptions {
  /** The most jobs of this queue that run at once, on all workers together. */
  concurrency?: number;
  /** How fast its jobs may start, on all workers together. */
  rate?: RateOptions;
  /** Queues with a higher priority are served first, whatever their jobs' own. Default 0. */
  priority?: number;
  /** Slots that other queues may not fill: in each worker that serves this one, and under `globalConcurrency`. */
  reserve?: number;
  /** Its jobs start only at these times. */
  window?: WindowOptions;
  /** A job that has been due for longer is a backlog. Default 15 min. */
  maxWait?: Duration;
  /** Lowers the concurrency while the database is under pressure. */
  adaptive?: boolean;
}

/** A queue's settings as plain JSON, to be published. */
export interface QueuePolicy {
  concurrency: number | null;
  rate: Rate | null;
  priority: number;
  reserve: number;
  window: Window | null;
  maxWaitMs: number;
  adaptive: boolean;
  intake: Admission | null;
}

export const MAX_CAP = 1_000_000;
export const readCap = integer(1, MAX_CAP);
export const readPriority = integer(-32_768, 32_767);

/** These are read together, by `readAdmission`. */
const admissionReaders = Object.fromEntries(admissionOptionNames.map((name) => [name, asGiven]));

const readers = {
  concurrency: orNull(readCap),
  rate: orNull(readRate),
  priority: orElse(0, readPriority),
  reserve: orElse(0, integer(0, 10_000)),
  window: orNull(readWindow),
  maxWait: orElse("15m", duration(1)),
  adaptive: readFlag,
  ...(admissionReaders as Readers<IntakeOptions>),
} satisfies Readers<QueueOptions>;

export const defaultQueuePolicy = readQueue(undefined, "queue");

/** A policy for each queue that is configured or that a job is in. `used` is null for a config that lists no jobs. */
export function readQueues(value: unknown, used: readonly string[] | null): Map<string, QueuePolicy> {
  const queues = new Map((used ?? []).map((name) => [name, defaultQueuePolicy]));
  for (const [name, policy] of byName(readQueue)(value, "queues")) {
    if (used && !used.includes(name)) {
      const hint = didYouMean(name, used) || ` The jobs' queues are: ${[...new Set(used)].join(", ")}.`;
      throw new UsageError(`queues: no job is in a queue named "${name}", so its limits would hold nothing.${hint}`);
    }
    queues.set(name, policy);
  }
  return queues;
}

function readQueue(value: unknown, what: string): QueuePolicy {
  const given = readAll(value, what, readers, ".");
  const { concurrency, rate, priority, reserve, window, maxWait, adaptive, ...admission } = given;
  if (reserve > (concurrency ?? MAX_CAP)) {
    throw new UsageError(`${what}.reserve is more than its concurrency, so those slots could never be used. Lower it.`);
  }
  const intake = readAdmission(admission, what);
  return { concurrency, rate, priority, reserve, window, maxWaitMs: maxWait, adaptive, intake };
}

/** Refuses reserves that would leave some queue without a slot. `what` names the total. */
export function checkReserves(queues: readonly QueuePolicy[], total: number, what: string): void {
  const reserved = queues.reduce((sum, queue) => sum + queue.reserve, 0);
  const needed = reserved + Number(queues.some((queue) => queue.reserve === 0));
  if (needed <= total) return;
  throw new UsageError(
    `${what} is ${total}, but the queues reserve ${reserved} and each needs a slot. Raise it to ${needed}, or reserve fewer.`,
  );
}
