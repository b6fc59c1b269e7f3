import { identifier } from "../../db/column-types.js";
import { type Sql, sql } from "../../db/sql.js";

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
