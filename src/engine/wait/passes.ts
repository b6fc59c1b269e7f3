/*
 * A job that waits may not succeed for days, so whatever looks for a success after a failure takes a wait for one: a
 * suspension, or a snooze that the handler chose. But a job can wait first and fail afterwards. So a wait counts only if
 * its attempt got past the point of that failure. The step that failed has returned, or, for an error outside steps,
 * its job had waited as often as the one that failed.
 */
import { join, type Sql, sql } from "../../db/sql.js";
import { first, only, type Work } from "../../db/work.js";
import { parseJobError } from "../job/job-error.js";
import type { AttemptEnd, LockedAttempt } from "../settle/queries.js";

/** Only the newest are read, of suspensions and of snoozes each. */
const WAITS_READ = 200;
/** Jobs that have waited this often count as equally far. */
const MOST_WAITS = 20;

/** Where and when an attempt failed. */
export interface FailurePoint {
  name: string;
  at: number;
  step: string | null;
  /** The part of its trail that the step shares with the other rounds of its loop, and with its like in other jobs. */
  loop: string | null;
  /** How often its job had waited before. */
  waits: number;
}

/** The attempts of the job of an attempt `a` that came before it. */
const earlier = sql`jobwarden.attempts b where b.job_id = a.job_id and b.id < a.id`;
const earlierWaits = sql`select 1 from ${earlier} and b.outcome in ('suspended', 'snoozed') and b.error is null`;

/** Undefined if the job has no error on record. */
export function* readLastFailure(jobId: string): Work<FailurePoint | undefined> {
  // "+ 0" keeps the planner from walking all attempts backwards by id in search of this job's.
  const failure = yield* first<Pick<FailurePoint, "name" | "at" | "waits"> & { error: string }>(sql`
    select name, ended_at as at, error, (select count(*) from (${earlierWaits} limit ${MOST_WAITS}) w) as waits
    from (select * from jobwarden.attempts where job_id = ${jobId} and error is not null order by id + 0 desc limit 1) a`);
  if (!failure) return undefined;
  const { error, ...point } = failure;
  const { step } = parseJobError(error);
  if (step === null) return { ...point, step, loop: null };
  const entry = yield* first<{ trail: string | null }>(
    sql`select trail from jobwarden.journal where job_id = ${jobId} and kind = 'step' and name = ${step}`,
  );
  // Not parsed, since a trail that cannot be read must not keep other jobs' outcomes from being recorded.
  return { ...point, step, loop: /"loop":"[^"]+"/.exec(entry?.trail ?? "")?.[0] ?? null };
}

/** For an attempt `a` that has ended in a wait. */
function isPast({ step, loop, waits }: FailurePoint): Sql {
  if (step === null) return sql`(select count(*) from (${earlierWaits} limit ${waits}) w) >= ${waits}`;
  const alike = loop === null ? sql`false` : sql`s.trail like ${`%${loop}%`}`;
  const ranToEndAt = sql`case when s.trail like '%"snoozed":true%' then s.started_at else s.ended_at end`;
  return sql`(
    select 1 from jobwarden.journal s where s.job_id = a.job_id and s.kind = 'step'
      and ${ranToEndAt} between a.started_at and a.ended_at and (s.name = ${step} or ${alike}) limit 1) is not null`;
}

/** A job may snooze without trying anything. So outside steps a probe's snooze is proof only if its job had just failed. */
function isProof(point: FailurePoint): Sql {
  if (point.step !== null) return isPast(point);
  const hadFailed = sql`(select b.error from ${earlier} order by b.id + 0 desc limit 1) is not null`;
  return sql`${isPast(point)} and (a.outcome = 'suspended' or ${hadFailed})`;
}

/** The newest attempts `a` of a job type that have ended in a wait since then, from the ends of two index ranges. */
export function latestWaits(name: string, since: number, most = WAITS_READ): Sql {
  const newest = (outcome: string) => sql`
    select * from (
      select id, job_id, started_at, ended_at, outcome, error from jobwarden.attempts
      where name = ${name} and outcome = ${outcome} and ended_at >= ${since} order by ended_at desc limit ${most}) newest
    where error is null`;
  return sql`(${join([newest("suspended"), newest("snoozed")], " union all ")}) a`;
}

/** Those of them that count as successes against this failure. More conditions can follow. */
export function waitsPast(point: FailurePoint, since: number): Sql {
  return sql`${latestWaits(point.name, since)} where ${isPast(point)}`;
}

/** The same for probes that have started since then. */
export function probesPast(point: FailurePoint, since: number): Sql {
  return sql`${latestWaits(point.name, since)} where a.started_at >= ${since} and ${isProof(point)}`;
}

/** Whether any attempt has got past this job's latest failure since, and ended in a wait. */
export function* isPassedSince(jobId: string): Work<boolean> {
  const point = yield* readLastFailure(jobId);
  if (!point) return false;
  return (yield* first(sql`select 1 from ${waitsPast(point, point.at)} limit 1`)) !== undefined;
}

/** An attempt that is ending in a wait, and is not on record yet. */
export interface EndingWait extends LockedAttempt {
  outcome: "suspended" | "snoozed";
}

/** Null for any other end, and for a snooze that the handler did not choose. */
export function waitOf({ job, report }: AttemptEnd): EndingWait | null {
  const chosen = report.outcome === "suspended" || (report.outcome === "snoozed" && !report.cause);
  return chosen ? { ...job, outcome: report.outcome } : null;
}

/** Whether it is a success against this failure. The points of one job type say nothing about another. */
export function* getsPast(wait: EndingWait, point: FailurePoint, { asProbe }: { asProbe: boolean }): Work<boolean> {
  if (wait.name !== point.name) return false;
  const { past } = yield* only<{ past: number }>(sql`
    select case when ${asProbe ? isProof(point) : isPast(point)} then 1 else 0 end as past from (
      select cast(${Number.MAX_SAFE_INTEGER} as bigint) as id, cast(${wait.id} as bigint) as job_id,
        cast(${wait.startedAt} as bigint) as started_at, jobwarden.now() as ended_at,
        cast(${wait.outcome} as text) as outcome) a`);
  return past === 1;
}
