import type { Duration } from "../../../base/duration.js";
import { UsageError } from "../../../base/errors.js";
import { choice, duration, integer, orElse, orNull, type Readers, readAll } from "../../../base/options.js";
import { type Rate, type RateOptions, readRate } from "../../../base/token-bucket.js";

const whenFullChoices = ["reject", "wait", "delay", "drop-oldest"] as const;

export type WhenFull = (typeof whenFullChoices)[number];

export interface IntakeOptions {
  /** The most jobs that may wait in the queue. Retries and requeues are never refused. */
  maxDepth?: number;
  /** What an enqueue does when the queue is full. Default `"reject"`, which throws `QueueFullError`. */
  whenFull?: WhenFull;
  /** How long `"wait"` waits for room before it throws. Default 10 s. */
  waitTimeout?: Duration;
  /** How much later `"delay"` makes a job due at `maxDepth`. Default 1 min. */
  delayBy?: Duration;
  /** How fast all producers together may enqueue. */
  enqueueRate?: RateOptions;
}

/** A queue's admission control: what it asks of its producers. Stored as `intake` in its published policy. */
export interface Admission {
  maxDepth: number | null;
  whenFull: WhenFull;
  waitTimeoutMs: number;
  delayByMs: number;
  rate: Rate | null;
}

export interface QueueAdmission extends Admission {
  /** The job types that this process knows to be in the queue. */
  names: readonly string[];
}

const readers = {
  maxDepth: orNull(integer(1, 1_000_000_000)),
  whenFull: orElse("reject", choice(whenFullChoices)),
  waitTimeout: orElse("10s", duration(1)),
  delayBy: orElse("1m", duration(1)),
  enqueueRate: orNull(readRate),
} satisfies Readers<IntakeOptions>;

export const admissionOptionNames = Object.keys(readers) as (keyof IntakeOptions)[];

/** Reads its part of a queue's options. Null for a queue that takes everything. */
export function readAdmission(given: Partial<Record<keyof IntakeOptions, unknown>>, what: string): Admission | null {
  const { maxDepth, whenFull, waitTimeout, delayBy, enqueueRate: rate } = readAll(given, what, readers, ".");
  const idle = (option: string, needs: string) =>
    new UsageError(`${what}.${option} has no effect without ${needs}. Set that, or leave it out.`);
  if (maxDepth === null && rate === null) {
    const option = admissionOptionNames.find((name) => given[name] !== undefined);
    if (!option) return null;
    throw new UsageError(`${what}.${option} has no effect without maxDepth or enqueueRate. Set one of them.`);
  }
  if (given.waitTimeout !== undefined && whenFull !== "wait") throw idle("waitTimeout", 'whenFull: "wait"');
  if (given.delayBy !== undefined && whenFull !== "delay") throw idle("delayBy", 'whenFull: "delay"');
  if (given.delayBy !== undefined && maxDepth === null) throw idle("delayBy", "maxDepth");
  if (whenFull === "drop-oldest" && maxDepth === null) throw idle('whenFull: "drop-oldest"', "maxDepth");
  return { maxDepth, whenFull, waitTimeoutMs: waitTimeout, delayByMs: delayBy, rate };
}
