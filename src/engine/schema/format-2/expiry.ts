import { prefix } from "../../../db/columns.js";
import { type Sql, sql } from "../../../db/sql.js";

export const expiryChanges: Sql[] = [
  // It names no column that a claim writes, so it holds started jobs too. See `settle/expiry.ts`.
  sql`create index ${prefix}jobs_expiry on jobwarden.jobs ((run_at + expire_ms)) where expire_ms is not null`,
];
