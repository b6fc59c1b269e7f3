import type { FinishedState } from "../core/job-view.js";
import { byDialect, type Dialect, inIds, type Sql, skipLocked, sql } from "./sql.js";
import { rows, run, type Work } from "./work.js";

const DAY_MS = 86_400_000;

/** The names in `finished`, by hopping along its index rather than reading it. */
export function* finishedNames(): Work<string[]> {
  const names = yield* rows<{ name: string }>(sql`
    with recursive names(name) as (
      select min(name) from jobwarden.finished
      union all
      select (select min(name) from jobwarden.finished where name > names.name) from names where name is not null)
    select name from names where name is not null`);
  return names.map((row) => row.name);
}

/** Deletes up to `limit` old jobs with all that belongs to them, and returns how many. */
export function* pruneJobs(name: string, state: FinishedState, keepMs: number, limit: number): Work<number> {
  // A succeeded job stays for as long as it keeps its key, and a dead letter until an incident has counted it.
  const jobs = yield* rows<{ id: string }>(sql`
    delete from jobwarden.finished where id ${subquery(sql`
      select id from jobwarden.finished
      where name = ${name} and state = ${state} and ended_at < jobwarden.now() - ${keepMs}
        and (state <> 'succeeded' or keep_key_ms is null or ended_at + keep_key_ms < jobwarden.now())
        and (state <> 'dead' or incident_id is not null)
      order by ended_at limit ${limit} ${skipLocked}`)}
    returning cast(id as text) as id`);
  if (jobs.length === 0) return 0;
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

export function* pruneOnceKeys(keepMs: number, limit: number): Work<number> {
  const keys = yield* rows(sql`
    delete from jobwarden.once_keys where key ${subquery(sql`
      select key from jobwarden.once_keys where done_at < jobwarden.now() - ${keepMs} limit ${limit} ${skipLocked}`)}
    returning key`);
  return keys.length;
}

/** A reservation outlives its job, to warn the next one that the step may have been done. That one may take it over. */
export function* pruneReservations(keepMs: number, limit: number): Work<number> {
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
export function* pruneReceipts(dialect: Dialect, limit: number): Work<number> {
  if (dialect === "sqlite") return 0;
  const receipts = yield* rows(sql`
    delete from jobwarden.receipts where ctid = any(array(
      select ctid from jobwarden.receipts where at < jobwarden.now() - ${DAY_MS / 24} limit ${limit} ${skipLocked}))
    returning 1`);
  return receipts.length;
}

/** Forgets processes that ended a day ago, and what ended processes left behind. */
export function* pruneProcesses(dialect: Dialect): Work<void> {
  yield* run(sql`delete from jobwarden.workers where state <> 'live' and ended_at < jobwarden.now() - ${DAY_MS}`);
  // The newest definition of each name stays, so that a job can be explained with every process down.
  yield* run(sql`
    delete from jobwarden.definitions as d
    where not exists (select 1 from jobwarden.workers w where w.id = d.publisher and w.state = 'live')
      and exists (select 1 from jobwarden.definitions n where n.kind = d.kind and n.name = d.name and n.published_at > d.published_at)`);
  if (dialect === "sqlite") return;
  yield* run(sql`
    delete from jobwarden.claims where ctid = any(array(
      select c.ctid from jobwarden.claims c where (
        select 1 from jobwarden.jobs j where j.id = any(c.job_ids) and j.worker = c.worker and j.claim = c.claim limit 1) is null
      ${skipLocked}))`);
}

/** Follows a column, like `in (…)`, and makes PostgreSQL run the subquery once and then use the index. */
function subquery(select: Sql): Sql {
  return byDialect({ postgres: sql`= any(array(${select}))`, sqlite: sql`in (${select})` });
}
