import { byDialect, inIds, literal, type Sql, skipLocked, sql } from "../../db/sql.js";
import { rows, run, type Work } from "../../db/work.js";
import { buryExpired, type ExpiredJob, expiresAt } from "../../engine/settle/expiry.js";

export const PAGE_JOBS = 500;

/** The waiting jobs whose time has run out, whether or not they have started before. In a subquery the clock is read once. */
const pastTheirTime = sql`jobwarden.jobs j ${byDialect({ sqlite: sql`indexed by jobwarden.jobs_expiry` })}
  where j.expire_ms is not null and j.run_at + j.expire_ms <= (select jobwarden.now()) and j.worker is null
  order by j.run_at + j.expire_ms`;

export const anyPastItsTime: Sql = sql`((select j.id from ${pastTheirTime} limit 1) is not null)`;

/**
 * Buries a page of expired jobs, and returns how many rows it has dealt with. A job that has started and waits again loses
 * its `expire_ms`, so that no later check steps over it.
 */
export function* expireJobs(): Work<number> {
  const jobs = yield* rows<{ id: string; expiresAt: number | null }>(sql`
    select cast(j.id as text) as id, ${expiresAt} as expires_at from ${pastTheirTime} limit ${literal(PAGE_JOBS)} ${skipLocked}`);
  const started = jobs.flatMap((job) => (job.expiresAt === null ? job.id : []));
  if (started.length > 0) yield* run(sql`update jobwarden.jobs set expire_ms = null where id ${inIds(started)}`);
  yield* buryExpired(jobs.filter((job): job is ExpiredJob => job.expiresAt !== null));
  return jobs.length;
}
