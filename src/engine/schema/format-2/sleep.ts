import { type Sql, sql } from "../../../db/sql.js";

export const sleepChanges: Sql[] = [
  // When a process that sleeps is expected back. Its lease counts from then.
  sql`alter table jobwarden.workers add column asleep_until bigint`,
  // One row. Whoever can read it may wake the workers.
  sql`create table jobwarden.wake_secret (id integer primary key, secret text not null)`,
];
