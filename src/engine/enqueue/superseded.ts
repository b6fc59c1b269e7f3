import { byDialect, inIds, sql, tableOf } from "../../db/sql.js";
import { rows, run, type Work } from "../../db/work.js";
import type { NamedKey } from "./keys.js";

// A job learns that it is superseded when the newer input is enqueued, since the newer job may be pruned long before
// anyone requeues the older. The mark is in the journal, so it needs no lock on the job and follows it when it dies.

const deadOfKey = sql`jobwarden.finished f ${byDialect({ sqlite: sql`indexed by jobwarden.finished_dead_keys` })}`;
const hasKey = sql`f.name = k.name and f.key = k.key and f.state = 'dead' and f.key is not null`;

/** The dead letters before this one have their marks, so an outage's thousandth does not look at them all again. */
const lastMarked = sql`coalesce((
  select f.id from ${deadOfKey} where ${hasKey} and (
    select 1 from jobwarden.journal m where m.job_id = f.id and m.kind = 'superseded' and m.name = '') is not null
  order by f.id desc limit 1), 0)`;

/** Marks the other unfinished jobs and dead letters that have the keys of these jobs. The keys must be locked. */
export function* supersedeOthers(newest: readonly (NamedKey & { id: string })[]): Work<void> {
  const keys = tableOf(newest, {
    name: ["text", (job) => job.name],
    key: ["text", (job) => job.key],
    newest: ["bigint", (job) => job.id],
  });
  // One statement, so a job that dies meanwhile is seen in exactly one table. "+ 0" keeps PostgreSQL from walking
  // all of history by id.
  const others = byDialect({
    postgres: sql`
      select o.id, k.newest from ${keys} k cross join lateral (
        select j.id from jobwarden.jobs j where j.name = k.name and j.key = k.key union all
        select f.id from ${deadOfKey} where ${hasKey} and f.id + 0 > ${lastMarked} offset 0) o`,
    sqlite: sql`
      select j.id, k.newest from ${keys} k cross join jobwarden.jobs j on j.name = k.name and j.key = k.key union all
      select f.id, k.newest from ${keys} k cross join ${deadOfKey} where ${hasKey} and f.id > ${lastMarked}`,
  });
  yield* run(sql`
    insert into jobwarden.journal (job_id, kind, name, value, started_at)
    select id, 'superseded', '', cast(newest as text), jobwarden.now() from (${others}) others where id <> newest
    on conflict do nothing`);
}

/** For each of these jobs that is superseded, a job that was given a newer input. */
export function* readSuperseded(ids: readonly string[]): Work<Map<string, string>> {
  if (ids.length === 0) return new Map();
  const marks = yield* rows<{ id: string; value: string }>(sql`
    select cast(job_id as text) as id, value from jobwarden.journal where job_id ${inIds(ids)} and kind = 'superseded'`);
  return new Map(marks.map(({ id, value }) => [id, value]));
}
