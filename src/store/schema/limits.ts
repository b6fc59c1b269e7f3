import { type Sql, sql } from "../sql.js";
import { identifier } from "./column-types.js";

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
    mark_standing double precision,
    marked_at double precision,
    mark_name ${identifier}
  )`,
];
