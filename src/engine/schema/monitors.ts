import { generatedId, identifier, prefix } from "../../db/column-types.js";
import { type Sql, sql } from "../../db/sql.js";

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
