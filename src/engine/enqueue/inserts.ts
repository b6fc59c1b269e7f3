import type { Dialect } from "../../db/sql.js";
import { insertJobs as insertIntoPostgres } from "./postgres-insert.js";
import type { Insert } from "./queries.js";
import { insertJobs as insertIntoSqlite } from "./sqlite-insert.js";

/** The insert for a transaction of our own that needs no receipt. */
export function insertFor(dialect: Dialect): Insert {
  return dialect === "sqlite" ? insertIntoSqlite : (jobs) => insertIntoPostgres(jobs, { receipt: null, hint: true });
}
