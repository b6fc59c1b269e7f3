import { type Sql, sql } from "../../../db/sql.js";

export const endingsChanges: Sql[] = [
  // How often in a row the job has been handed back with no new step or checkpoint.
  sql`alter table jobwarden.jobs add column hand_backs integer not null default 0`,
  // The default retry deadline begins with the first failure. A job that is being retried keeps the one that it has.
  sql`alter table jobwarden.jobs add column has_failed integer not null default 0`,
  sql`update jobwarden.jobs set has_failed = 1 where attempts > 1 or (attempts = 1 and worker is null)`,
  // Since when a timed-out attempt has kept its place under a cap, because its handler has not returned.
  sql`alter table jobwarden.setbacks add column kept_at bigint`,
];
