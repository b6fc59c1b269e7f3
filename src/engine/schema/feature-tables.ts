import { generatedId, identifier, prefix } from "../../db/columns.js";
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

export const monitorTables: Sql[] = [
  // `policy`, `state` and `origin` are JSON. `deadline_at` is when the alert rule must look: the next run's deadline or
  // an open run's, or 0 while there is trouble that it has not counted.
  sql`create table jobwarden.monitors (
    name ${identifier} primary key,
    deadline_at bigint,
    declared_at bigint,
    retired_at bigint,
    uuid ${identifier} not null unique,
    source text not null,
    policy text not null,
    state text not null,
    origin text
  )`,
  sql`create index ${prefix}monitors_by_deadline on jobwarden.monitors (deadline_at)`,

  // The latest pings and passed deadlines of each monitor.
  sql`create table jobwarden.monitor_events (
    id ${generatedId},
    at bigint not null,
    started_at bigint,
    exit_status integer,
    monitor ${identifier} not null,
    kind text not null,
    rid text,
    step text,
    error text,
    body text
  )`,
  sql`create index ${prefix}monitor_events_by_monitor on jobwarden.monitor_events (monitor, id)`,

  // The latest stretches of time in which watchdogs made their checks. Between them, pings may have found nobody.
  sql`create table jobwarden.monitor_checks (
    since bigint primary key,
    checked_at bigint not null,
    lapses_at bigint not null
  )`,
];

export const statsTables: Sql[] = [
  // What happened in the `width` milliseconds from `at`, as JSON. `kind` is 'job', 'queue' or 'database'.
  sql`create table jobwarden.stats (
    width bigint not null,
    at bigint not null,
    kind ${identifier} not null,
    name ${identifier} not null,
    body text not null,
    primary key (kind, width, at, name)
  )`,

  // All that ended before `rolled_to` is in `stats`. `memory` is JSON that one round leaves for the next.
  sql`create table jobwarden.stats_state (
    only_row integer primary key,
    rolled_to bigint,
    sampled_at bigint not null,
    next_at bigint not null,
    memory text
  )`,
  sql`insert into jobwarden.stats_state (only_row, sampled_at, next_at) values (1, 0, 0)`,

  // Dead letters that were requeued or dismissed before their death had been rolled up.
  sql`create table jobwarden.past_deaths (
    ended_at bigint not null,
    attempts integer not null,
    name ${identifier} not null,
    queue ${identifier} not null
  )`,
  sql`create index ${prefix}past_deaths_by_end on jobwarden.past_deaths (ended_at)`,

  // Unfinished jobs that have snoozed. Their own rows do not tell since when.
  sql`create table jobwarden.snoozers (job_id bigint primary key, since bigint not null, name ${identifier} not null)`,
  sql`create index ${prefix}snoozers_by_age on jobwarden.snoozers (name, since)`,

  // What the rules over statistics found in the latest round, as JSON. One that no longer holds stays for one more
  // round, so that a check which has just seen it can still describe it.
  sql`create table jobwarden.findings (
    rule ${identifier} not null,
    subject ${identifier} not null,
    holds integer not null,
    finding text not null,
    primary key (rule, subject)
  )`,
];

export const intakeTables: Sql[] = [
  // Producers of a limited queue take turns on its row. A caller's open transaction can hold it, so no claim and no
  // alert check touches it. `depth` is the count at `counted_at` plus the jobs accepted since. `names` is JSON.
  sql`create table jobwarden.intakes (
    queue ${identifier} primary key,
    names text not null default '[]',
    depth bigint not null default 0,
    counted_at bigint,
    tokens double precision,
    tokens_at bigint
  )`,

  // Jobs that a queue refused, delayed or dropped. Producers only add rows, so they wait for nobody. The alert check
  // folds them into one for each kind, which it marks as `counted`.
  sql`create table jobwarden.overflows (
    id ${generatedId},
    jobs bigint not null,
    first_at bigint not null,
    last_at bigint not null,
    counted integer not null default 0,
    queue ${identifier} not null,
    fate text not null,
    cause text not null
  )`,

  // `state` is 'filling', 'running', 'finished' or 'incomplete'. A batch is filled by the job `parent_id`, or else by a
  // process that renews `lapses_at`. `follow_up` is the job to add, as JSON. `alert` is 'due' or 'raised'.
  sql`create table jobwarden.batches (
    id ${generatedId},
    created_at bigint not null,
    ended_at bigint,
    chunks bigint not null default 0,
    items bigint not null default 0,
    pruned_succeeded_chunks bigint not null default 0,
    pruned_succeeded_items bigint not null default 0,
    parent_id bigint,
    timeout_ms bigint not null,
    lapses_at bigint not null,
    suspect integer not null default 0,
    follow_up_id bigint,
    uuid ${identifier} not null unique,
    name ${identifier} not null,
    state ${identifier} not null,
    refs text,
    digest text,
    follow_up text,
    reason text,
    alert text
  )`,
  sql`create index ${prefix}batches_by_end on jobwarden.batches (ended_at)`,
  sql`create index ${prefix}batches_alerted on jobwarden.batches (name) where alert is not null`,
];

export const drillTables: Sql[] = [
  // A drill keeps moving `expires_at` on, and a watchdog cleans up after one that has stopped doing so.
  // One that has `ended` keeps its row for as long as a message about it is unsent.
  sql`create table jobwarden.drills (
    name ${identifier} primary key,
    expires_at bigint not null,
    ended integer not null default 0
  )`,
];

export const setupTables: Sql[] = [
  // Each deploy, rollback or change of config. `differences` is JSON.
  sql`create table jobwarden.setup_changes (
    id ${generatedId},
    at bigint not null,
    release_name text,
    description text not null,
    differences text not null
  )`,
  sql`create index ${prefix}setup_changes_by_time on jobwarden.setup_changes (at)`,
];
