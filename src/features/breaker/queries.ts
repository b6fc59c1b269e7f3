import { parseStored, readable, storedOr } from "../../db/left-out.js";
import { notifyDue, notifyLook } from "../../db/notifications.js";
import { byDialect, forUpdate, inIds, inTexts, join, type Sql, skipLocked, sql, tableOf } from "../../db/sql.js";
import { first, only, rows, run, type Work } from "../../db/work.js";
import { rankIsUnparked, unparkedRank } from "../../engine/claim/keys/parking.js";
import { pacingKey } from "../../engine/claim/limits/limiters.js";
import type { Scope, ServiceScope } from "../../engine/claim/limits/limits.js";
import { beginHold, clearLimit, endHold, setLimit } from "../../engine/claim/limits/queries.js";
import { queuedJobs } from "../../engine/enqueue/backpressure/queued-jobs.js";
import { parseRefs } from "../../engine/job/refs.js";
import { leaseHolds } from "../../engine/recover/workers.js";
import { latestWaits, probesPast, readLastFailure } from "../../engine/wait/passes.js";
import { type Breaker, closedBreaker, limitChanged, limitOf, type RefundedJob, type TrippedBreaker } from "./policy.js";

const SAMPLE_READ = 200;

export const anyBreakerTripped = sql`exists (select 1 from jobwarden.breakers where phase <> 'closed')`;

function selectBreakers(rest: Sql): Work<{ name: string; state: string }[]> {
  return rows(sql`select name, state from jobwarden.breakers ${rest}`);
}

function breakerOf({ name }: { name: string }): string {
  return `the breaker of "${name}"`;
}

/** One that cannot be read is taken as closed, so that its jobs' outcomes are still recorded. */
function* allBreakers(rest: Sql): Work<Map<string, Breaker>> {
  const breakers = new Map<string, Breaker>();
  for (const row of yield* selectBreakers(rest)) {
    breakers.set(row.name, yield* storedOr<Breaker>(closedBreaker(null), row.state, "state", breakerOf(row)));
  }
  return breakers;
}

export function readBreakers(): Work<Map<string, Breaker>> {
  return allBreakers(sql`order by name`);
}

export function* readTrippedBreakers(): Work<Map<string, TrippedBreaker>> {
  const found = yield* selectBreakers(sql`where phase <> 'closed' order by name`);
  return new Map(
    yield* readable(found, breakerOf, ({ name, state }) => [name, parseStored<TrippedBreaker>(state, "state")]),
  );
}

/**
 * Changes of breakers and holds take turns, since one transaction may make several and a new hold has no row to lock.
 * Locks come in one order: running jobs, then this, then the limits.
 */
export function lockHolds(): Work<void> {
  return run(
    byDialect({ postgres: sql`select pg_advisory_xact_lock(hashtext('jobwarden holds'), 0)`, sqlite: sql`select 1` }),
  );
}

export function* lockBreakers(names: readonly string[]): Work<Map<string, Breaker>> {
  yield* lockHolds();
  return yield* allBreakers(sql`where name ${inTexts(names)} order by name ${forUpdate}`);
}

/** A breaker gets its row at its first error. */
export function* addBreakers(names: readonly string[]): Work<void> {
  yield* lockHolds();
  yield* run(sql`
    insert into jobwarden.breakers (name, phase, state)
    select name, 'closed', ${JSON.stringify(closedBreaker(null))}
    from ${tableOf(names, { name: ["text", (name) => name] })} n where true order by name on conflict do nothing`);
}

/** Stores a locked breaker's new state, with the limit and the hold that go with it. */
export function* moveBreaker(name: string, before: Breaker, after: Breaker): Work<void> {
  if (after === before) return;
  const scope: Scope = { kind: "job", name };
  yield* run(
    sql`update jobwarden.breakers set phase = ${after.phase}, state = ${JSON.stringify(after)} where name = ${name}`,
  );
  if (before.phase !== after.phase && after.phase !== "open") yield* releaseRefunded(name);
  if (after.phase !== "closed") {
    if (limitChanged(before, after)) yield* setLimit(limitOf(name, after));
    if (before.phase === "closed") yield* beginHold(scope, "breaker");
  } else if (before.phase !== "closed") {
    yield* clearLimit(scope, "breaker");
    yield* endHold(scope, "breaker");
  }
}

/** Releases a job type at once, with no ramp. False if its breaker was closed. Call it before changing any limit. */
export function* closeBreaker(name: string): Work<boolean> {
  const breaker = (yield* lockBreakers([name])).get(name);
  if (!breaker || breaker.phase === "closed") return false;
  yield* moveBreaker(name, breaker, closedBreaker("resumed"));
  return true;
}

/** Ends the wait for the next probe of an open breaker or a held service, which must be locked. */
export function* allowProbe(scope: Scope | ServiceScope): Work<void> {
  yield* run(sql`update jobwarden.gates set empty_at = 0 where key = ${pacingKey(scope)}`);
  yield* notifyLook();
}

/** A handler's dismissal counts too. It is read from the attempts, since a person can also dismiss a dead letter. */
function overSuccesses(name: string, select: (successes: Sql) => Sql): Sql {
  const succeeded = select(sql`jobwarden.finished where name = ${name} and state = 'succeeded'`);
  const dismissed = select(sql`jobwarden.attempts where name = ${name} and outcome = 'dismissed'`);
  return sql`(select * from (${succeeded}) s union all select * from (${dismissed}) d) successes`;
}

export function* latestSuccessAt(name: string): Work<number | null> {
  const latest = overSuccesses(name, (all) => sql`select ended_at from ${all} order by ended_at desc limit 1`);
  return (yield* only<{ at: number | null }>(sql`select max(ended_at) as at from ${latest}`)).at;
}

/** A probe has to get past the latest error. In the ramp one has, and any wait counts, since the next error reopens it. */
function* countWaits(name: string, { phase, countFrom, cap, outage }: TrippedBreaker): Work<Sql> {
  if (phase === "ramping") return sql`(select count(*) from ${latestWaits(name, countFrom, cap)})`;
  const point = outage.jobId === undefined ? undefined : yield* readLastFailure(outage.jobId);
  return point ? sql`(select count(*) from (select 1 from ${probesPast(point, countFrom)} limit ${cap}) p)` : sql`0`;
}

/** `slots` are those of all live workers that run the job. */
export function* readRecovery(name: string, breaker: TrippedBreaker) {
  const { phase, countFrom, cap } = breaker;
  const waits = yield* countWaits(name, breaker);
  // A job that was under way when the service failed may still succeed, and proves nothing.
  const startedFrom = phase === "open" ? countFrom : 0;
  const successes = overSuccesses(
    name,
    (all) => sql`select ended_at from ${all} and ended_at >= ${countFrom} and started_at >= ${startedFrom}
      order by ended_at limit ${cap}`,
  );
  return yield* only<Record<"now" | "successes" | "busy" | "slots", number>>(sql`
    select jobwarden.now() as now, (select count(*) from ${successes}) + ${waits} as successes,
      case when exists (select 1 from jobwarden.running r where r.name = ${name}) then 1 else coalesce((
        select due from (${queuedJobs(sql`${name}`)} limit 1) q), 0) end as busy,
      (select coalesce(sum(w.slots), 0) from jobwarden.definitions d join jobwarden.workers w on w.id = d.publisher
        where d.kind = 'job' and d.name = ${name} and d.runs = 1 and ${leaseHolds}) as slots`);
}

function heldInQueue(name: string): Sql {
  return queuedJobs(sql`${name}`, sql`(j.run_at <= jobwarden.now() or j.started_at is not null)`);
}

/** The same jobs as `readHeldJobs`, as a rule's `findJobs` gives them. */
export function heldJobsOf(names: readonly string[]): Sql {
  const running = sql`select id, 1 as in_trouble from jobwarden.running where name ${inTexts(names)}`;
  return join([running, ...names.map((name) => sql`select id, 1 from (${heldInQueue(name)}) h`)], " union all ");
}

/** The jobs of a name that are due, under way or have been tried. One that was enqueued for later is not held yet, nor is a suspended one. */
export function* readHeldJobs(name: string) {
  const held = heldInQueue(name);
  const running = sql`jobwarden.running j where name = ${name}`;
  // Each in one statement, so that a probe which starts or fails meanwhile is there exactly once.
  const { total } = yield* only<{ total: number }>(
    sql`select (select count(*) from (${held}) h) + (select count(*) from ${running}) as total`,
  );
  const columns = sql`cast(j.id as text) as id, refs`;
  const sample = yield* rows<{ id: string; refs: string | null }>(sql`
    select * from (select ${columns} from ${running} limit ${SAMPLE_READ}) r union all
    select * from (select ${columns} from jobwarden.jobs j
      where j.id in (select id from (${held} limit ${SAMPLE_READ}) h) order by rank desc, run_at, j.id) w`);
  return { total, sample: sample.map(({ id, refs }) => ({ id, refs: parseRefs(refs) })) };
}

export function* readRefunded(ids: readonly string[]): Work<Map<string, RefundedJob>> {
  if (ids.length === 0) return new Map();
  const found = yield* rows<RefundedJob & { id: string }>(sql`
    select cast(job_id as text) as id, relapses, last_success_at from jobwarden.spared where job_id ${inIds(ids)}`);
  return new Map(found.map(({ id, ...refunded }) => [id, refunded]));
}

export function* saveRefunded(name: string, jobs: readonly (RefundedJob & { id: string })[]): Work<void> {
  if (jobs.length === 0) return;
  const table = tableOf(jobs, {
    job_id: ["bigint", (job) => job.id],
    relapses: ["bigint", (job) => job.relapses],
    last_success_at: ["bigint", (job) => job.lastSuccessAt],
  });
  yield* run(sql`
    insert into jobwarden.spared (name, job_id, relapses, last_success_at)
    select ${name}, job_id, relapses, last_success_at from ${table} s where true
    on conflict (job_id) do update set relapses = excluded.relapses, last_success_at = excluded.last_success_at`);
}

/** For jobs that have got as far as a wait. One that lives for months would otherwise be blamed for its third outage. */
export function* forgetRelapses(ids: readonly string[]): Work<void> {
  if (ids.length > 0)
    yield* run(sql`update jobwarden.spared set relapses = 0 where job_id ${inIds(ids)} and relapses > 0`);
}

/** The rank of the last lane in which jobs of this name wait. */
export function* lowestRank(name: string): Work<number | undefined> {
  const job = yield* first<{ rank: number }>(
    sql`select rank from jobwarden.jobs where name = ${name} and ${rankIsUnparked(sql`rank`)} and worker is null
      order by rank limit 1`,
  );
  return job?.rank;
}

/** Gives failed probes their priority back, and forgets the refunded jobs that have ended. */
function* releaseRefunded(name: string): Work<void> {
  yield* run(sql`
    delete from jobwarden.spared as s
    where s.name = ${name} and (select 1 from jobwarden.jobs j where j.id = s.job_id) is null`);
  const refunded = yield* rows<{ id: string }>(
    sql`select cast(job_id as text) as id from jobwarden.spared where name = ${name}`,
  );
  yield* restorePriorities(refunded.map(({ id }) => id));
}

export function* restorePriorities(probes: readonly string[]): Work<void> {
  if (probes.length === 0) return;
  const lowered = yield* rows<{ id: string }>(sql`
    select cast(j.id as text) as id from jobwarden.jobs j
    where j.id ${inIds(probes)} and ${unparkedRank(sql`rank`)} < priority ${skipLocked}`);
  if (lowered.length === 0) return;
  const ids = lowered.map(({ id }) => id);
  yield* run(sql`update jobwarden.jobs set rank = priority where id ${inIds(ids)}`);
  yield* notifyDue(ids);
}
