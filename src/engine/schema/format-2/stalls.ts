import { identifier, prefix } from "../../../db/columns.js";
import { type Sql, sql } from "../../../db/sql.js";

export const stallsChanges: Sql[] = [
  // When a claim last took away a turn that had been put off for a hold or for the key's order. The wait of the key's jobs
  // counts as backlog only from then. Only claims write it.
  sql`create table jobwarden.key_stalls (
    ended_at bigint not null,
    name ${identifier} not null,
    key ${identifier} not null,
    primary key (name, key)
  )`,
  // Every check asks whether a key's pause has been forgotten.
  sql`create index ${prefix}key_holds_paused on jobwarden.key_holds (since) where source = 'pause'`,
];
