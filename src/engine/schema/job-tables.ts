import { generatedId, givenId, identifier, prefix } from "../../db/columns.js";
import { byDialect, compile, Sql, sql } from "../../db/sql.js";

/** What a job keeps as it moves between `jobs` and `finished`. It is part of format 1, so a new column cannot go here. */
const lastingColumns = sql`
  uuid ${byDialect({ postgres: sql`uuid`, sqlite: sql`text` })} not null,
  created_at bigint not null,
  run_at bigint not null,
  priority integer not null,
  journaled integer not null default 0,
  name ${identifier} not null,
  queue ${identifier} not null,
  input text not null,
  refs text,
  key ${identifier},
  keep_key_ms bigint,
  group_key ${identifier},
  batch_id bigint,
  batch_items integer,
  version integer,
  started_at bigint,
  moved_at bigint,
  progress text,
  trace text`;

const lastingNames = compile(lastingColumns, "postgres").text.replace(/\n {2}(\w+)[^,]*/g, " $1");
/** Released functions hold this list, with its line break. */
const lastingList = `id,${lastingNames}`.replace(" keep_key_ms", "\n  keep_key_ms");

export const lastingColumnNames = new Sql(() => lastingList);

/** What an enqueue writes. A released function holds this text, down to its indentation. */
export const enqueuedColumnNames = sql`uuid, name, queue, priority, rank, created_at, run_at, input, secrets, refs, key,
        keep_key_ms, after_id, group_key, batch_id, batch_items, trace`;

export const jobTables: Sql[] = [
  // Unfinished jobs. One is running when `worker` is set, and its row is then the attempt's only record.
  // On PostgreSQL no column that a claim writes is indexed and each page has room for a claimed copy of all its
  // rows, which is larger by the worker's id and the times. So a claim touches no index.
  sql`create table jobwarden.jobs (
    id ${generatedId},
    ${lastingColumns},
    secrets text,
    rank integer not null,
    attempts integer not null default 0,
    crashes integer not null default 0,
    first_attempt_at bigint,
    after_id bigint,
    incident_id bigint,
    worker ${identifier},
    claim bigint,
    soft_ms bigint,
    progress_ms bigint,
    hard_ms bigint
  ) ${byDialect({ postgres: sql`with (fillfactor = 37, autovacuum_vacuum_scale_factor = 0.02, vacuum_truncate = off)` })}`,
  // PostgreSQL's condition is always true. It keeps this index from statements that name no job type: after the table
  // was analysed while empty, the planner would read all of the index to find an id.
  sql`create index ${prefix}jobs_lanes on jobwarden.jobs (name, rank desc, run_at, id)
    where ${byDialect({ postgres: sql`name is not null`, sqlite: sql`worker is null` })}`,
  sql`create index ${prefix}jobs_groups on jobwarden.jobs (name, rank, group_key, run_at, id)
    where group_key is not null ${byDialect({ sqlite: sql`and worker is null` })}`,
  // Enqueues take turns on a key, so this only bites a caller whose snapshot is too old to see the holder.
  sql`create unique index ${prefix}jobs_keys on jobwarden.jobs (name, key, coalesce(after_id, 0)) where key is not null`,
  sql`create index ${prefix}jobs_incidents on jobwarden.jobs (incident_id) where incident_id is not null`,
  sql`create index ${prefix}jobs_batches on jobwarden.jobs (batch_id) where batch_id is not null`,

  // A succeeded job's row also records its last attempt. Only a dead letter keeps `secrets`.
  sql`create table jobwarden.finished (
    id ${givenId},
    ${lastingColumns},
    secrets text,
    state ${identifier} not null,
    ended_at bigint not null,
    attempts integer not null,
    worker ${identifier},
    claim bigint,
    result text,
    note text,
    dead_reason text,
    error_class text,
    cause text,
    incident_id bigint
  )`,
  sql`create index ${prefix}finished_by_name on jobwarden.finished (name, state, ended_at)`,
  sql`create index ${prefix}finished_keys on jobwarden.finished (name, key)
    where keep_key_ms is not null and state = 'succeeded'`,
  sql`create index ${prefix}finished_dead on jobwarden.finished (incident_id, id) where state = 'dead'`,
  sql`create index ${prefix}finished_batches on jobwarden.finished (batch_id) where batch_id is not null`,

  // Every ended attempt that did not succeed.
  sql`create table jobwarden.attempts (
    id ${generatedId},
    job_id bigint not null,
    started_at bigint not null,
    ended_at bigint not null,
    claim bigint not null,
    number integer not null,
    version integer not null,
    abandoned integer not null,
    name ${identifier} not null,
    worker ${identifier} not null,
    outcome ${identifier} not null,
    error text
  )`,
  sql`create index ${prefix}attempts_by_job on jobwarden.attempts (job_id, id)`,
  sql`create index ${prefix}attempts_by_name on jobwarden.attempts (name, outcome, ended_at)`,

  sql`create table jobwarden.refs (
    job_id bigint not null,
    key ${identifier} not null,
    value ${identifier} not null,
    primary key (job_id, key)
  )`,
  sql`create index ${prefix}refs_by_value on jobwarden.refs (key, value, job_id)`,

  // What an attempt leaves for the next one. `kind` is 'step', 'checkpoint' or 'follow-up'.
  // A batch's follow-up starts with an entry of kind 'batch', so a claim need know nothing of batches.
  // A schedule's job likewise starts with one of kind 'tick', and an `onDead` with one of kind 'death'.
  sql`create table jobwarden.journal (
    job_id bigint not null,
    kind ${identifier} not null,
    name ${identifier} not null,
    position integer not null default 0,
    parent text,
    at_most_once integer not null default 0,
    started_at bigint not null,
    ended_at bigint,
    value text,
    secrets text,
    primary key (job_id, kind, name)
  )`,

  // A step's `onceKey`: reserved by the attempt that runs the step, then kept with its result. It outlives its job,
  // so it has the job's `refs` for an erasure to find it by.
  sql`create table jobwarden.once_keys (
    key ${identifier} primary key,
    job_id bigint not null,
    step text not null,
    worker ${identifier} not null,
    claim bigint not null,
    at_most_once integer not null,
    done_at bigint,
    orphaned_at bigint,
    refs text,
    value text,
    secrets text
  )`,
  sql`create index ${prefix}once_keys_by_age on jobwarden.once_keys (done_at, job_id)`,

  sql`create table jobwarden.audit (
    id ${generatedId},
    at bigint not null,
    action text not null,
    actor text not null,
    reason text,
    subject text,
    detail text,
    job_count bigint not null default 0,
    sample_ids text
  )`,
  sql`create table jobwarden.audit_jobs (job_id bigint not null, audit_id bigint not null, primary key (job_id, audit_id))`,
  sql`create index ${prefix}audit_jobs_by_entry on jobwarden.audit_jobs (audit_id, job_id)`,
];

export const processTables: Sql[] = [
  // One lease for each worker or watchdog. `state` is 'live', 'stopped' or 'lost', and never returns to 'live'.
  sql`create table jobwarden.workers (
    id ${identifier} primary key,
    role text not null,
    state text not null,
    host text not null,
    pid integer not null,
    slots integer not null,
    timeout_ms bigint not null,
    started_at bigint not null,
    renewed_at bigint not null,
    suspect_until bigint,
    blocked_since bigint,
    thread_fault text,
    ended_at bigint
  )`,

  // Each process publishes its own copy, so that the winner changes by itself when a process goes.
  // `runs` is 1 when the publisher is a worker that claims this job.
  sql`create table jobwarden.definitions (
    kind ${identifier} not null,
    name ${identifier} not null,
    publisher ${identifier} not null,
    published_at bigint not null,
    runs integer not null,
    yields integer not null default 0,
    body text not null,
    primary key (kind, name, publisher)
  )`,

  // When some process last did a thing that only one of them needs to do.
  sql`create table jobwarden.turns (purpose ${identifier} primary key, taken_at bigint not null)`,
];

export const limitTables: Sql[] = [
  // Pauses, overrides, and what breakers and adaptive queues have decided. Publishing never touches them.
  sql`create table jobwarden.limits (
    kind ${identifier} not null,
    name ${identifier} not null,
    source ${identifier} not null,
    cap integer,
    every_ms bigint,
    since bigint not null,
    lapses_at bigint,
    actor text,
    reason text,
    state text,
    primary key (kind, name, source)
  )`,

  // Raised with each change of `limits`. A claim that was worked out from an older revision gets no job.
  sql`create table jobwarden.limits_revision (only_row integer primary key, revision bigint not null)`,
  sql`insert into jobwarden.limits_revision values (1, 0)`,

  // Token buckets, and the reservations of job types that wait at a shared limit. Caps need no row: they count running jobs.
  sql`create table jobwarden.gates (
    key ${identifier} primary key,
    empty_at double precision,
    every_ms double precision,
    mark_standing double precision,
    marked_at double precision,
    mark_name ${identifier}
  )`,

  // What an adaptive queue carries from round to round, as JSON. In `limits` it would make every worker read them again.
  sql`create table jobwarden.adaptive_queues (queue ${identifier} primary key, state text not null)`,
  sql`create table jobwarden.adaptive_changes (
    id ${generatedId},
    at bigint not null,
    cap integer not null,
    queue ${identifier} not null,
    cause text not null
  )`,
  // The application's latest word that the database is under pressure.
  sql`create table jobwarden.pressure_reports (only_row integer primary key, at bigint not null, reason text not null)`,

  // One row for each job type with a breaker that has met an error. `state` is JSON, and repeats `phase`.
  sql`create table jobwarden.breakers (name ${identifier} primary key, phase text not null, state text not null)`,

  // The jobs whose failure a breaker has excused, so that it can tell one that fails while the others succeed.
  sql`create table jobwarden.spared (
    job_id bigint primary key,
    last_success_at bigint,
    relapses integer not null,
    name ${identifier} not null
  )`,

  // When pauses and breakers were in force. A job gets that time back toward its retry deadline.
  sql`create table jobwarden.holds (
    id ${generatedId},
    since bigint not null,
    ends_at bigint,
    kind ${identifier} not null,
    name ${identifier} not null,
    source ${identifier} not null
  )`,
  sql`create index ${prefix}holds_by_end on jobwarden.holds (ends_at)`,
];
