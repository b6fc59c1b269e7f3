import { DAY } from "../../base/duration.js";
import { allOf, type Dialect, inIds, join, type Sql, skipLocked, sql, subquery } from "../../db/sql.js";
import { rows, run, type Work } from "../../db/work.js";
import type { Hooks, PrunedJob, Sweep } from "../hooks.js";
import type { FinishedState } from "../job/job-view.js";
import type { Retention } from "../settings.js";

const FINISHED_STATES = ["succeeded", "cancelled", "dismissed", "dead"] as const;

const keepsKey = sql`state = 'succeeded' and keep_key_ms is not null and ended_at + keep_key_ms >= jobwarden.now()`;
const oldReceipt = sql`at < jobwarden.now() - ${DAY / 24}`;
const longEnded = sql`state <> 'live' and ended_at < jobwarden.now() - ${DAY}`;
/**
 * For a row `d` of `definitions`. The newest of each name stays, so that a job can be explained with every process down.
 * So does the newest from a worker, which says whether the job still has an `onDead`.
 */
const superseded = sql`not exists (select 1 from jobwarden.workers w where w.id = d.publisher and w.state = 'live')
  and exists (select 1 from jobwarden.definitions n where n.kind = d.kind and n.name = d.name
    and n.published_at > d.published_at and n.runs >= d.runs)`;

/** The engine's own rows that are pruned apart from jobs. */
export function engineSweeps(dialect: Dialect, { onceKeys }: Retention): Sweep[] {
  const reservations = sql`jobwarden.once_keys where done_at is null and orphaned_at is not null`;
  const processes = [sql`jobwarden.workers where ${longEnded}`, sql`jobwarden.definitions d where ${superseded}`];
  if (dialect === "postgres") processes.push(sql`jobwarden.claims`);
  const receipts = { due: sql`exists (select 1 from jobwarden.receipts where ${oldReceipt})`, run: pruneReceipts };
  return [
    {
      due: anyOlder(sql`done_at`, sql`jobwarden.once_keys where done_at is not null`, onceKeys),
      run: (limit) => pruneOnceKeys(onceKeys, limit),
    },
    { due: anyOlder(sql`orphaned_at`, reservations, onceKeys), run: (limit) => pruneReservations(onceKeys, limit) },
    {
      due: join(
        processes.map((rows) => sql`exists (select 1 from ${rows})`),
        " or ",
      ),
      run: () => pruneProcesses(dialect),
    },
    ...(dialect === "postgres" ? [receipts] : []),
  ];
}

/** Whether the oldest of these rows is past its time. It reads only the old end of the column's index. */
export function anyOlder(column: Sql, rows: Sql, keepMs: number): Sql {
  return sql`(select ${column} from ${rows} order by ${column} limit 1) < jobwarden.now() - ${keepMs}`;
}

/** A job type's finished jobs in one state, or with no name the index of a sweep. */
type Prunable = { name: string; kind: FinishedState } | { name: null; kind: string };

/** Where something may be past its time, in one statement. */
export function findPrunable(retention: Retention, sweeps: readonly Sweep[]): Work<Prunable[]> {
  const jobs = FINISHED_STATES.flatMap((state) => {
    const keepMs = retention[state];
    if (keepMs === null) return [];
    const ended = sql`jobwarden.finished f where f.name = names.name and f.state = ${state}`;
    return sql`select name, cast(${state} as text) from names where ${anyOlder(sql`ended_at`, ended, keepMs)}`;
  });
  const others = sweeps.map(
    ({ due }, index) => sql`select cast(null as text) as name, cast(${String(index)} as text) as kind where ${due}`,
  );
  return rows(sql`${withFinishedNames} select name, kind from (${join([...others, ...jobs], " union all ")}) due`);
}

/** Deletes up to `limit` old jobs with all that belongs to them, and returns how many. */
export function* pruneJobs(
  { name, state, keepMs }: { name: string; state: FinishedState; keepMs: number },
  hooks: readonly Hooks[],
  limit: number,
): Work<number> {
  const kept = [keepsKey, ...hooks.flatMap(({ keepsJob }) => keepsJob ?? [])];
  const jobs = yield* rows<PrunedJob>(sql`
    delete from jobwarden.finished where id ${subquery(sql`
      select id from jobwarden.finished f
      where name = ${name} and state = ${state} and ended_at < jobwarden.now() - ${keepMs}
        and ${allOf(...kept.map((condition) => sql`not (${condition})`))}
      order by ended_at limit ${limit} ${skipLocked}`)}
    returning cast(id as text) as id, cast(batch_id as text) as batch_id, batch_items`);
  if (jobs.length === 0) return 0;
  for (const { onPrune } of hooks) if (onPrune) yield* onPrune(jobs, state);
  const ids = inIds(jobs.map((job) => job.id));
  for (const table of [
    sql`jobwarden.attempts`,
    sql`jobwarden.refs`,
    sql`jobwarden.journal`,
    sql`jobwarden.audit_jobs`,
  ]) {
    yield* run(sql`delete from ${table} where job_id ${ids}`);
  }
  yield* run(sql`update jobwarden.once_keys set orphaned_at = jobwarden.now() where done_at is null and job_id ${ids}`);
  return jobs.length;
}

function* pruneOnceKeys(keepMs: number, limit: number): Work<number> {
  const keys = yield* rows(sql`
    delete from jobwarden.once_keys where key ${subquery(sql`
      select key from jobwarden.once_keys where done_at < jobwarden.now() - ${keepMs} limit ${limit} ${skipLocked}`)}
    returning key`);
  return keys.length;
}

/** A reservation outlives its job, to warn the next one that the step may have been done. That one may take it over. */
function* pruneReservations(keepMs: number, limit: number): Work<number> {
  const keys = yield* rows(sql`
    delete from jobwarden.once_keys where key ${subquery(sql`
      select key from jobwarden.once_keys k where done_at is null and orphaned_at < jobwarden.now() - ${keepMs}
        and (select 1 from jobwarden.jobs j where j.id = k.job_id) is null
        and (select 1 from jobwarden.finished f where f.id = k.job_id) is null
      limit ${limit} ${skipLocked}`)}
    returning key`);
  return keys.length;
}

/** A receipt is needed only while its enqueue may still be asked about, or still be on its way. */
function* pruneReceipts(limit: number): Work<number> {
  const receipts = yield* rows(sql`
    delete from jobwarden.receipts where ctid = any(array(
      select ctid from jobwarden.receipts where ${oldReceipt} limit ${limit} ${skipLocked}))
    returning 1`);
  return receipts.length;
}

/** Forgets processes that ended a day ago, and what ended processes left behind. */
function* pruneProcesses(dialect: Dialect): Work<number> {
  yield* run(sql`delete from jobwarden.workers where ${longEnded}`);
  yield* run(sql`delete from jobwarden.definitions as d where ${superseded}`);
  if (dialect === "sqlite") return 0;
  yield* run(sql`
    delete from jobwarden.claims where ctid = any(array(
      select c.ctid from jobwarden.claims c where (
        select 1 from jobwarden.jobs j where j.id = any(c.job_ids) and j.worker = c.worker and j.claim = c.claim limit 1) is null
      ${skipLocked}))`);
  return 0;
}

/** The names in `finished` and a null, by hopping along its index rather than reading it. */
export const withFinishedNames = sql`
  with recursive names(name) as (
    select min(name) from jobwarden.finished
    union all
    select (select min(name) from jobwarden.finished where name > names.name) from names where name is not null)`;
