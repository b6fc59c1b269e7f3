import { identifier, prefix } from "../../../db/columns.js";
import { type Sql, sql } from "../../../db/sql.js";

/** What the holds of single keys and of services need, beyond `key_holds`. */
export const holdsChanges: Sql[] = [
  // Since when people should know of the hold. Null for a pause, and for a hold that may yet be short.
  sql`alter table jobwarden.key_holds add column alarm_at bigint`,
  sql`create index ${prefix}key_holds_alarming on jobwarden.key_holds (name, alarm_at) where alarm_at is not null`,
  sql`create index ${prefix}key_holds_probing on jobwarden.key_holds (source, name) where probing = 1`,
  sql`create index ${prefix}key_holds_by_end on jobwarden.key_holds (held_until)`,

  // The holds of keys that are over. A job gets that time back toward its retry deadline.
  sql`create table jobwarden.past_key_holds (
    since bigint not null,
    ends_at bigint not null,
    name ${identifier} not null,
    key ${identifier} not null,
    source ${identifier} not null,
    primary key (name, key, ends_at, source)
  )`,
  sql`create index ${prefix}past_key_holds_by_end on jobwarden.past_key_holds (ends_at)`,

  // How many holds a job has begun with a 429, to tell one that is refused while the others succeed.
  sql`create table jobwarden.hold_starters (job_id bigint primary key, holds integer not null)`,
];
