import { byDialect, type Dialect, type Sql, sql } from "../../../db/sql.js";

/** What `collect` needs. `claim/groups.ts` explains how a claim makes a call. */
export function collectChanges(dialect: Dialect): Sql[] {
  return [
    // The running jobs with the same worker, claim and `call_id` share one call of `runMany`. It is null for any other job.
    sql`alter table jobwarden.jobs add column call_id bigint`,
    sql`alter table jobwarden.jobs add column call_size integer`,
    // After a call that has failed as a whole: the most jobs in this one's next call, and the ids of those that try alone.
    sql`alter table jobwarden.jobs add column split_size integer`,
    sql`alter table jobwarden.jobs add column samples text`,

    // How many calls the listed jobs make. Null if each makes its own.
    ...(dialect === "postgres" ? [sql`alter table jobwarden.claims add column calls integer`] : []),
    sql`drop view jobwarden.running`,
    byDialect({
      postgres: sql`create view jobwarden.running as
        select c.worker, c.claim, c.name, c.queue, j.* from jobwarden.claims c
        cross join lateral unnest(c.job_ids) listed(id)
        cross join lateral (
          select id, group_key, refs, attempts, started_at, moved_at, progress, soft_ms, progress_ms, hard_ms, call_id
          from jobwarden.jobs where id = listed.id and worker = c.worker and claim = c.claim offset 0) j`,
      sqlite: sql`create view jobwarden.running as
        select worker, claim, name, queue, id, group_key, refs, attempts, started_at, moved_at, progress, soft_ms,
          progress_ms, hard_ms, call_id
        from jobwarden.jobs indexed by jobwarden.jobs_running where worker is not null`,
    }),
  ];
}
