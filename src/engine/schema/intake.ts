import { generatedId, identifier, prefix } from "../../db/column-types.js";
import { type Sql, sql } from "../../db/sql.js";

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
