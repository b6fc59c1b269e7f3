import { backlogAge, limitFrom } from "../../../admin/inspect/limit-holds.js";
import type { OldestSnapshot } from "../../../admin/inspect/old-snapshot.js";
import type { RulesSettings } from "../../../alerts/rule-options.js";
import { MINUTE } from "../../../base/duration.js";
import type { LimitRules } from "../../../engine/claim/limits/limits.js";
import { type Bucket, faultlessOf, type JobBucket, startOf } from "../buckets.js";
import type { DatabaseSample, TypeSample } from "../samples.js";

/**
 * The latest attempts of a job type. Those of jobs that have been dead letters are left to that rule. A handler's dismissal
 * is a success here, and so is a wait that gets past the latest failure.
 */
export interface Streak {
  /** The failures since the last success, and when the first of them was. */
  failures: number;
  failingSince: number | null;
  lastFailureAt: number | null;
  /** The successes since the last failure. */
  successes: number;
}

/** What a job type did on the days before today. */
export interface Usual {
  failureShare: number | null;
  /** The higher of the 95th percentiles of whole days and of this time of day. */
  p95Ms: number | null;
}

export interface TypeFacts extends TypeSample {
  /** A live worker runs it, or a single run is expected. */
  served: boolean;
  /** The last hour, oldest first. */
  minutes: readonly Bucket<"job">[];
  /** Null when too few attempts have failed for it to matter. */
  streak: Streak | null;
  usual: Usual | null;
}

/** All that the rules over statistics know in one round. */
export interface Facts {
  now: number;
  settings: RulesSettings;
  limits: LimitRules;
  workerTimeoutMs: number;
  /** The job types that have unfinished jobs, or had one end in the last hour. */
  types: readonly TypeFacts[];
  /** The last hour, oldest first. */
  queueMinutes: readonly Bucket<"queue">[];
  database: DatabaseSample;
  /** Left out on SQLite, and while no jobs run. */
  oldestSnapshot?: OldestSnapshot | undefined;
  /** False while the roll-up is behind, and `minutes` lack the latest jobs. */
  current: boolean;
}

export function minutesSince({ minutes }: TypeFacts, since: number): Bucket<"job">[] {
  return minutes.filter(({ at }) => at >= startOf(since, MINUTE));
}

export function sumOf(buckets: readonly Bucket<"job">[], read: (body: JobBucket) => number): number {
  return buckets.reduce((sum, { body }) => sum + read(body), 0);
}

export function attemptsOf(body: JobBucket): number {
  return faultlessOf(body) + body.failed;
}

/**
 * How long the oldest due job has waited. Null when none is due or a pause or a window holds it, and when another rule
 * has the cause: there is no worker, or the breaker is open.
 */
export function unexplainedWaitOf(type: TypeFacts, { limits, now }: Facts): number | null {
  const tripped = limitFrom(limits, { kind: "job", name: type.name }, "breaker", now);
  return type.served && !tripped ? backlogAge(limits, type, now) : null;
}
