import { backlogAge, type JobType, limitFrom } from "../../../admin/inspect/limit-holds.js";
import { isOld, type OldestSnapshot } from "../../../admin/inspect/old-snapshot.js";
import { type RulesSettings, ruleValuesFor } from "../../../alerts/rule-options.js";
import { HOUR, MINUTE } from "../../../base/duration.js";
import type { LimitRules } from "../../../engine/claim/limits/limits.js";
import { type Bucket, type JobBucket, startOf } from "../buckets.js";
import type { DatabaseSample, TypeSample } from "../samples.js";

/** The latest attempts of a job type. Those of jobs that have been dead letters are left to that rule. */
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
  /** Live workers that run it. */
  runners: number;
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

export function attemptsOf({ succeeded, failed }: JobBucket): number {
  return succeeded + failed;
}

/** How long the oldest due job has waited. Null when none is due, or a pause or a window holds it. */
export function waitOf(type: TypeFacts, { limits, now }: Facts): number | null {
  return type.dueSince === null ? null : backlogAge(limits, type, type.dueSince, now);
}

/** The same, and null too when another rule has the cause: there is no worker, or the breaker is open. */
export function unexplainedWaitOf(type: TypeFacts, facts: Facts): number | null {
  return type.runners === 0 || isTripped(type, facts) ? null : waitOf(type, facts);
}

function isTripped({ name }: JobType, { limits, now }: Facts): boolean {
  return limitFrom(limits, { kind: "job", name }, "breaker", now) !== null;
}

/** How a job type with due jobs has stood, round after round without a break. */
export interface TypeState {
  name: string;
  /** No worker has run it since then. */
  unservedSince: number | null;
  /** Its jobs have been free to start since then. */
  waitingSince: number | null;
  /** The most attempts a minute that it has kept up before or during that wait. */
  pace: number;
}

/** What one round leaves for the next, so that a rule can tell how long something has lasted. Plain JSON. */
export interface RuleState {
  types: TypeState[];
  /** The database has been short of connections since then. */
  crowdedSince: number | null;
  /** Some old snapshot has been held since then. */
  snapshotSince: number | null;
}

export const emptyRuleState: RuleState = { types: [], crowdedSince: null, snapshotSince: null };

export function stateOf({ types }: RuleState, name: string): TypeState | undefined {
  return types.find((type) => type.name === name);
}

export function nextRuleState(before: RuleState, facts: Facts): RuleState {
  const { now, database, settings } = facts;
  // A time in the future means that the database's clock was set back.
  const since = (holds: boolean, onset: number | null | undefined) => (holds ? Math.min(onset ?? now, now) : null);
  const types = facts.types.flatMap((type): TypeState[] => {
    if (waitOf(type, facts) === null) return [];
    const own = stateOf(before, type.name);
    const waitingSince = since(unexplainedWaitOf(type, facts) !== null, own?.waitingSince);
    // The pace is kept, or an hour of standstill would become the measure and pass for a recovery.
    const pace = waitingSince === null ? 0 : Math.max(own?.pace ?? 0, earlierPace(type, facts));
    return [{ name: type.name, unservedSince: since(type.runners === 0, own?.unservedSince), waitingSince, pace }];
  });
  const limit = settings["database-pressure"].connections * database.maxConnections;
  return {
    types,
    crowdedSince: since(limit > 0 && database.connections >= limit, before.crowdedSince),
    snapshotSince: since(isOld(facts.oldestSnapshot), before.snapshotSince),
  };
}

function earlierPace(type: TypeFacts, { now, settings }: Facts): number {
  const { window } = ruleValuesFor(settings["throughput-drop"], type);
  const earlier = type.minutes.filter(({ at }) => at < startOf(now - window, MINUTE));
  return (sumOf(earlier, attemptsOf) * MINUTE) / (HOUR - window);
}
