import { givenId, identifier, prefix } from "../../db/columns.js";
import { byDialect, type Sql, sql } from "../../db/sql.js";
import { reserveObjects } from "../claim/limits/postgres-reserves.js";

export const stepsChanges: Sql[] = [
  // JSON by which a later attempt tells whether it is still on the same path. It holds no user data but step names.
  sql`alter table jobwarden.journal add column trail text`,

  // The first error of each job that came after its end, until the incident about it is over.
  sql`create table jobwarden.stray_errors (
    job_id ${givenId},
    name ${identifier} not null,
    at bigint not null,
    counted integer not null default 0,
    refs text,
    error text not null
  )`,
];

export const endingsChanges: Sql[] = [
  // How often in a row the job has been handed back with no new step or checkpoint.
  sql`alter table jobwarden.jobs add column hand_backs integer not null default 0`,
  // The default retry deadline begins with the first failure. A job that is being retried keeps the one that it has.
  sql`alter table jobwarden.jobs add column has_failed integer not null default 0`,
  sql`update jobwarden.jobs set has_failed = 1 where attempts > 1 or (attempts = 1 and worker is null)`,
  // Since when a timed-out attempt has kept its place under a cap, because its handler has not returned.
  sql`alter table jobwarden.setbacks add column kept_at bigint`,
  ...reserveObjects.map((postgres) => byDialect({ postgres, sqlite: sql`select 1` })),
];

// PostgreSQL cannot read JSON that holds an escaped NUL, as an error's message may. The id is the first field.
const deadId = byDialect({
  postgres: sql`cast(split_part(d.value, '"', 4) as bigint)`,
  sqlite: sql`cast(d.value ->> 'id' as bigint)`,
});

export const requeueChanges: Sql[] = [
  // Both are about one death, so they go with the row when the job is requeued.
  // `answered`: a person has answered the review, and something else kept the job from being requeued.
  // `on_dead_held`: the job's `onDead` runs if the review ends in a dismissal.
  sql`alter table jobwarden.finished add column answered integer not null default 0`,
  sql`alter table jobwarden.finished add column on_dead_held integer not null default 0`,
  sql`create index ${prefix}finished_dead_keys on jobwarden.finished (name, key, id)
    where state = 'dead' and key is not null`,

  // A job's journal gets an entry of kind 'on-dead' for each `onDead` that is enqueued for it, named by that one's id.
  sql`insert into jobwarden.journal (job_id, kind, name, started_at)
    select job_id, 'on-dead', name, started_at from (
      select ${deadId} as job_id, cast(d.job_id as text) as name, d.started_at from jobwarden.journal d
      where d.kind = 'death') link
    where exists (select 1 from jobwarden.finished f where f.id = link.job_id)
      or exists (select 1 from jobwarden.jobs j where j.id = link.job_id)`,

  // An entry of kind 'superseded' holds the id of a job with a newer input for the same key. Format 1 did not store
  // whether a job was enqueued with `replace`, so any newer job counts. A person can still run the older one.
  sql`insert into jobwarden.journal (job_id, kind, name, value, started_at)
    with keyed as (
      select id, name, key, 'unfinished' as state from jobwarden.jobs where key is not null union all
      select id, name, key, state from jobwarden.finished where key is not null and state in ('dead', 'succeeded'))
    select id, 'superseded', '', cast(newest as text), jobwarden.now() from (
      select id, state, max(id) over (partition by name, key) as newest from keyed) k
    where state <> 'succeeded' and newest > id`,

  // Format 1 left the mark of a claim on a job whose handler was never called.
  sql`update jobwarden.jobs as j set started_at = null, moved_at = null, version = null
    where worker is null and started_at is not null
      and not exists (select 1 from jobwarden.attempts a where a.job_id = j.id)`,
];

export const batchesChanges: Sql[] = [
  // 'settled' waits until no chunk is a dead letter, and 'ended' does not. 'never' marks a follow-up that was
  // cancelled. `state` can now also be 'cancelled'.
  sql`alter table jobwarden.batches add column follow_up_when text not null default 'settled'`,
  // A dead chunk that the follow-up waits for. While it stays dead, a check need not read the batch's other chunks.
  sql`alter table jobwarden.batches add column held_by bigint`,

  // The latest tick whose job has succeeded. Where its record is pruned, `done_tick_at` is the nearest that is known.
  sql`alter table jobwarden.schedules add column succeeded_tick_at bigint`,
  sql`update jobwarden.schedules as s set succeeded_tick_at = coalesce(
      (select max(t.at) from jobwarden.ticks t where t.schedule = s.name and t.outcome = 'succeeded'), done_tick_at)
    where last_success_at is not null`,
  sql`create index ${prefix}ticks_dead on jobwarden.ticks (job_id) where outcome = 'dead'`,
];

/**
 * A worker of format 1 would ignore what format 2 records about steps, follow-ups and batches. None can start any more,
 * and this stops those that are running. Two tables get new names, and under the old ones such a worker finds a pause
 * and a lock that it cannot take. So it finishes its jobs, claims no more, and logs why its background tasks fail.
 */
export const format1WorkerChanges: Sql[] = [
  sql`alter table jobwarden.limits rename to ${prefix}runtime_limits`,
  sql`create view jobwarden.limits as
    select 'all' as kind, '' as name, 'pause' as source, 0 as cap, cast(null as bigint) as every_ms,
      cast(0 as bigint) as since, cast(null as bigint) as lapses_at, 'jobwarden' as actor,
      'This version of jobwarden is too old for the database.' as reason, cast(null as text) as state`,
  sql`update jobwarden.limits_revision set revision = revision + 1`,

  sql`alter table jobwarden.turns rename to ${prefix}task_locks`,
  sql`create table jobwarden.turns (
    purpose text,
    taken_at bigint,
    constraint "this jobwarden is too old: stop it, and start the new version" check (false)
  )`,
];
