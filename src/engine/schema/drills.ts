import { identifier } from "../../db/column-types.js";
import { type Sql, sql } from "../../db/sql.js";

export const drillTables: Sql[] = [
  // A drill keeps moving `expires_at` on, and a watchdog cleans up after one that has stopped doing so.
  // One that has `ended` keeps its row for as long as a message about it is unsent.
  sql`create table jobwarden.drills (
    name ${identifier} primary key,
    expires_at bigint not null,
    ended integer not null default 0
  )`,
];
