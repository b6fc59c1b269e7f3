import { generatedId, identifier, prefix } from "../../db/column-types.js";
import { type Sql, sql } from "../../db/sql.js";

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

  // Token buckets, and the marks of job types that wait at a shared limit. Caps need no row: they count running jobs.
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
