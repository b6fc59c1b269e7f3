import { hintDue } from "../../db/notifications.js";
import { inIds, skipLocked, sql, tableOf } from "../../db/sql.js";
import { first, rows, run, type Work } from "../../db/work.js";
import type { Spared } from "./sparing.js";

export function* readSpared(ids: readonly string[]): Work<Map<string, Spared>> {
  const found = yield* rows<Spared & { id: string }>(sql`
    select cast(job_id as text) as id, relapses, last_success_at from jobwarden.spared where job_id ${inIds(ids)}`);
  return new Map(found.map(({ id, ...spared }) => [id, spared]));
}

export function* saveSpared(name: string, jobs: readonly (Spared & { id: string })[]): Work<void> {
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

/** The rank of the last lane in which jobs of this name wait. */
export function* lowestRank(name: string): Work<number | undefined> {
  const job = yield* first<{ rank: number }>(
    sql`select rank from jobwarden.jobs where name = ${name} and worker is null order by rank limit 1`,
  );
  return job?.rank;
}

/** Gives failed probes their priority back, and forgets the spared jobs that have ended. */
export function* releaseSpared(name: string): Work<void> {
  yield* run(sql`
    delete from jobwarden.spared as s
    where s.name = ${name} and (select 1 from jobwarden.jobs j where j.id = s.job_id) is null`);
  const spared = yield* rows<{ id: string }>(
    sql`select cast(job_id as text) as id from jobwarden.spared where name = ${name}`,
  );
  const lowered = yield* rows<{ id: string }>(sql`
    select cast(j.id as text) as id from jobwarden.jobs j
    where j.id ${inIds(spared.map(({ id }) => id))} and rank < priority ${skipLocked}`);
  if (lowered.length === 0) return;
  const ids = lowered.map(({ id }) => id);
  yield* run(sql`update jobwarden.jobs set rank = priority where id ${inIds(ids)}`);
  yield* hintDue(ids);
}
