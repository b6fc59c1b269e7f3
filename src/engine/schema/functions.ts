import { type Sql, sql } from "../../db/sql.js";
import { pickKeyedFunction } from "../claim/limits/postgres-keys.js";
import { limiterObjects } from "../claim/limits/postgres-limiters.js";
import { completeAndClaimFunction, pollFunction } from "../claim/postgres-claim.js";
import { waitingFunctions } from "../enqueue/backpressure/queries.js";
import { insertFunction } from "../enqueue/postgres-insert.js";

/** What PostgreSQL needs beyond the shared tables. */
export const postgresObjects: Sql[] = [
  // The index of running jobs: one row for each batch claimed, deleted when the last of it has ended. An index on
  // `jobs` would do, but every claim would then rewrite all of that table's indexes. A listed job may have moved on.
  sql`create table jobwarden.claims (
    worker text collate "C" not null,
    claim bigint not null,
    lane integer not null,
    name text collate "C" not null,
    queue text collate "C" not null,
    job_ids bigint[] not null,
    primary key (worker, claim, lane)
  ) with (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000, vacuum_truncate = off)`,
  // "offset 0" keeps the planner from turning the lookups into a scan of all waiting jobs.
  sql`create view jobwarden.running as
    select c.worker, c.claim, c.name, c.queue, j.* from jobwarden.claims c
    cross join lateral unnest(c.job_ids) listed(id)
    cross join lateral (
      select id, group_key, refs, attempts, started_at, moved_at, progress, soft_ms, progress_ms, hard_ms
      from jobwarden.jobs where id = listed.id and worker = c.worker and claim = c.claim offset 0) j`,

  // Proof that an enqueue committed, for when its reply is lost.
  sql`create table jobwarden.receipts (id uuid primary key, at bigint not null, answer text)`,

  sql`create unlogged table jobwarden.key_locks (name text collate "C", key text collate "C", primary key (name, key))`,
  sql`create function jobwarden.lock_keys_v1(p_names text[], p_keys text[]) returns void
    language plpgsql set enable_seqscan = off set jit = off as $$
    declare written tid[];
    begin
      with locked as (
        insert into jobwarden.key_locks select distinct * from unnest(p_names, p_keys) order by 1, 2 returning ctid)
      select array_agg(ctid) into written from locked;
      delete from jobwarden.key_locks where ctid = any(written);
    end $$`,

  insertFunction,
  ...waitingFunctions,
  ...limiterObjects,
  pickKeyedFunction,
  completeAndClaimFunction,
  pollFunction,
];

/** What SQLite needs beyond the shared tables. */
export const sqliteObjects: Sql[] = [
  sql`create index jobwarden.jobs_running on jobwarden.jobs (worker) where worker is not null`,
  sql`create view jobwarden.running as
    select worker, claim, name, queue, id, group_key, refs, attempts, started_at, moved_at, progress, soft_ms,
      progress_ms, hard_ms
    from jobwarden.jobs indexed by jobwarden.jobs_running where worker is not null`,
];
