import { identifier, prefix } from "../../db/column-types.js";
import { type Sql, sql } from "../../db/sql.js";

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
