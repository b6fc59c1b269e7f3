import { sql } from "../sql.js";

export interface DatabaseIdentity {
  name: string;
  /** Tells servers apart. A system identifier would not: a snapshot or a branch keeps that of its origin. */
  serverStart: string;
}

/** The columns of a `DatabaseIdentity`. Any role may read them, and no setting of the session changes them. */
export const identityColumns = sql`
  current_database()::text as name, extract(epoch from pg_postmaster_start_time())::text as server_start`;

export function isSameDatabase(one: DatabaseIdentity, other: DatabaseIdentity | undefined): boolean {
  return one.name === other?.name && one.serverStart === other.serverStart;
}
