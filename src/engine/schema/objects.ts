import { type Sql, sql } from "../../db/sql.js";

/** What SQLite needs beyond the shared tables. */
export const sqliteObjects: Sql[] = [
  sql`create index jobwarden.jobs_running on jobwarden.jobs (worker) where worker is not null`,
  sql`create view jobwarden.running as
    select worker, claim, name, queue, id, group_key, refs, attempts, started_at, moved_at, progress, soft_ms,
      progress_ms, hard_ms
    from jobwarden.jobs indexed by jobwarden.jobs_running where worker is not null`,
];
