import type { When } from "../../base/time.js";
import { notifyDue } from "../../db/notifications.js";
import { byDialect, forUpdate, inIds, inTexts, joinHint, type Sql, sql, subquery, tableOf } from "../../db/sql.js";
import { rows, run, type Work } from "../../db/work.js";
import { FAR_FUTURE, isSuspended, type WaitKind } from "./wait.js";

/** A job whose event may be on its way in an open transaction looks again after this long. */
const LOOK_AGAIN_MS = 200;

/** Makes those of these jobs due that are suspended, and returns them. `ids` follows a column. */
export function* wakeJobs(ids: Sql): Work<string[]> {
  const woken = yield* rows<{ id: string }>(sql`
    update jobwarden.jobs as j set run_at = jobwarden.now(), suspended = 0 where j.id ${ids} and ${isSuspended}
    returning cast(id as text) as id`);
  const wokenIds = woken.map(({ id }) => id);
  yield* notifyDue(wokenIds);
  return wokenIds;
}

/** One wait of one job. */
export interface WaitName {
  id: string;
  step: string;
}

export const waitKey = ({ id, step }: WaitName) => `${id} ${step}`;

/** A condition on a table's two columns that name a wait. */
export function isAmong(waits: readonly WaitName[], id: Sql, step: Sql): Sql {
  const table = tableOf(waits, { id: ["bigint", (wait) => wait.id], step: ["text", (wait) => wait.step] });
  const names = joinHint(
    sql`${id} ${inIds(waits.map((wait) => wait.id))} and ${step} ${inTexts([...new Set(waits.map((wait) => wait.step))])}`,
  );
  return sql`(${id}, ${step}) in (select id, step from ${table} named) ${names}`;
}

export interface NewWait extends WaitName {
  kind: WaitKind;
  until?: When;
  event?: string;
  pending?: number;
  total?: number;
}

export function* insertWaits(waits: readonly NewWait[]): Work<void> {
  if (waits.length === 0) return;
  const table = tableOf(waits, {
    job_id: ["bigint", (wait) => wait.id],
    step: ["text", (wait) => wait.step],
    kind: ["text", (wait) => wait.kind],
    at: ["bigint", ({ until }) => (until && "time" in until ? until.time : null)],
    after_ms: ["bigint", ({ until }) => (until && "fromNowMs" in until ? until.fromNowMs : null)],
    event: ["text", (wait) => wait.event ?? null],
    pending: ["bigint", (wait) => wait.pending ?? null],
    total: ["bigint", (wait) => wait.total ?? null],
  });
  yield* run(sql`
    insert into jobwarden.waits (job_id, step, kind, started_at, ends_at, event, pending, total)
    select job_id, step, kind, jobwarden.now(), coalesce(at, jobwarden.now() + after_ms), event, pending, total from ${table} w`);
  if (!waits.some(({ event }) => event !== undefined)) return;
  yield* run(sql`
    insert into jobwarden.awaited (job_id, event, refs)
    select job_id, event, (select refs from jobwarden.jobs j where j.id = w.job_id) from ${table} w where event is not null
    on conflict do nothing`);
}

/** The keys of those that are on record. */
export function* openedWaits(waits: readonly WaitName[]): Work<Set<string>> {
  const found = yield* rows<WaitName>(sql`
    select cast(w.job_id as text) as id, w.step from jobwarden.waits w where ${isAmong(waits, sql`w.job_id`, sql`w.step`)}`);
  return new Set(found.map(waitKey));
}

/*
 * An event and a suspension must not both commit without seeing each other. An emit or a delivery holds its key's lock until
 * it commits, and goes on to lock jobs, so a suspension only tries it. Keys share 1,024 locks, which bounds what one
 * transaction can take of the server's lock table.
 */
const lockOf = (key: Sql) => sql`hashtext('jobwarden event'), hashtext(${key}) & 1023`;

export function lockForEmit(key: Sql): Sql {
  return byDialect({
    postgres: sql`select pg_advisory_xact_lock_shared(${lockOf(key)})`,
    sqlite: sql`select 1`,
  });
}

interface Suspension {
  id: string;
  /** The steps of its waits that are still open. */
  waits: readonly string[];
}

/** For locked jobs that are about to be suspended: when each must run again. It forgets the waits that they are done with. */
export function* planWakeUps(suspensions: readonly Suspension[]): Work<Map<string, number>> {
  if (suspensions.length === 0) return new Map();
  const ids = inIds(suspensions.map(({ id }) => id));
  const open = tableOf(
    suspensions.flatMap(({ id, waits }) => waits.map((step) => ({ id, step }))),
    {
      job_id: ["bigint", (wait) => wait.id],
      step: ["text", (wait) => wait.step],
    },
  );
  yield* run(
    sql`delete from jobwarden.waits where job_id ${ids} and (job_id, step) not in (select job_id, step from ${open} o)`,
  );
  const tryLock = byDialect({ postgres: sql`pg_try_advisory_xact_lock(${lockOf(sql`w.event`)})`, sqlite: sql`true` });
  const locked = yield* rows<{ id: string; unsure: number }>(sql`
    select cast(w.job_id as text) as id, case when w.event is null or ${tryLock} then 0 else 1 end as unsure
    from jobwarden.waits w where w.job_id ${ids} order by w.job_id, w.step ${forUpdate}`);
  // In a statement of its own, whose snapshot has what committed before the locks were had.
  const found = yield* rows<{ id: string; now: number; wakeAt: number }>(sql`
    select cast(w.job_id as text) as id, jobwarden.now() as now,
      min(case when ${isOver} then 0 else coalesce(w.ends_at, ${FAR_FUTURE}) end) as wake_at
    from jobwarden.waits w where w.job_id ${ids} group by w.job_id`);
  const unsure = new Set(locked.flatMap((wait) => (wait.unsure ? wait.id : [])));
  return new Map(
    found.map(({ id, now, wakeAt }) => [
      id,
      Math.max(now, unsure.has(id) ? Math.min(wakeAt, now + LOOK_AGAIN_MS) : wakeAt),
    ]),
  );
}

/** For a row `w` of `waits`: its event has come, or its children have ended. */
export const isOver = sql`(w.pending = 0 or (select 1 from jobwarden.events e where e.key = w.event) is not null)`;

export function wakeWaitersFor(keys: readonly string[]): Work<string[]> {
  return wakeJobs(subquery(sql`select job_id from jobwarden.waits where event ${inTexts(keys)}`));
}

/** For jobs that can no longer run. */
export function* forgetWaits(ids: readonly string[]): Work<void> {
  if (ids.length > 0) yield* run(sql`delete from jobwarden.waits where job_id ${inIds(ids)}`);
}

/** The job has died of this wait. A requeue then waits anew, and calls again the children that were dismissed or cancelled. */
export function* resetWait(jobId: string, step: string): Work<void> {
  yield* run(sql`delete from jobwarden.waits where job_id = ${jobId} and step = ${step}`);
  yield* run(sql`
    update jobwarden.journal set ended_at = null, value = null, secrets = null
    where job_id = ${jobId} and kind = 'step' and name = ${step}`);
}
