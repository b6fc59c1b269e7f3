import { generatedId, identifier, prefix } from "../../db/column-types.js";
import { type Sql, sql } from "../../db/sql.js";

export const scheduleTables: Sql[] = [
  // A schedule's row lock guards its ticks too. `source` is 'config' or 'runtime', and `policy` and `pause` are JSON.
  // A retired schedule keeps its row, so that a rollback finds its pause and its history again.
  sql`create table jobwarden.schedules (
    name ${identifier} primary key,
    next_at bigint not null,
    published_at bigint,
    retired_at bigint,
    last_success_at bigint,
    done_tick_at bigint,
    recorded bigint not null default 0,
    skipped bigint not null default 0,
    missed bigint not null default 0,
    priority integer not null,
    source text not null,
    publisher ${identifier},
    policy text not null,
    pause text,
    job ${identifier} not null,
    queue ${identifier} not null,
    input text not null,
    secrets text,
    refs text,
    group_key ${identifier}
  )`,
  sql`create index ${prefix}schedules_due on jobwarden.schedules (next_at) where pause is null and retired_at is null`,
  sql`create index ${prefix}schedules_published on jobwarden.schedules (publisher) where publisher is not null`,

  // A row stands for `count` ticks from `at` to `last_at`. It is `open` while it waits, its job's end has yet to be
  // copied here, or it has a deadline in `check_at`.
  sql`create table jobwarden.ticks (
    id ${generatedId},
    at bigint not null,
    last_at bigint not null,
    count bigint not null,
    job_id bigint,
    started_at bigint,
    ended_at bigint,
    check_at bigint,
    at_least integer not null,
    manual integer not null,
    open integer not null,
    schedule ${identifier} not null,
    state ${identifier} not null,
    outcome text,
    skipped text,
    missed text
  )`,
  sql`create index ${prefix}ticks_by_schedule on jobwarden.ticks (schedule, open, at)`,
  sql`create index ${prefix}ticks_by_deadline on jobwarden.ticks (check_at) where check_at is not null`,
  sql`create index ${prefix}ticks_enqueued on jobwarden.ticks (job_id) where state = 'enqueued'`,
  sql`create index ${prefix}ticks_waiting on jobwarden.ticks (schedule) where state = 'waiting'`,

  // A schedule's latest miss, until its incident resolves. `fresh` ticks since `fresh_at` have yet to be counted by
  // the incident about `subject`.
  sql`create table jobwarden.misses (
    schedule ${identifier} primary key,
    tick_at bigint not null,
    fresh bigint not null,
    fresh_at bigint not null,
    job_id bigint,
    job ${identifier} not null,
    cause text not null,
    subject ${identifier}
  )`,
  sql`create index ${prefix}misses_fresh on jobwarden.misses (job) where fresh > 0`,
];
