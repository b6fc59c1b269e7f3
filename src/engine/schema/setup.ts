import { generatedId, prefix } from "../../db/column-types.js";
import { type Sql, sql } from "../../db/sql.js";

export const setupTables: Sql[] = [
  // Each deploy, rollback or change of config. `differences` is JSON.
  sql`create table jobwarden.setup_changes (
    id ${generatedId},
    at bigint not null,
    release_name text,
    description text not null,
    differences text not null
  )`,
  sql`create index ${prefix}setup_changes_by_time on jobwarden.setup_changes (at)`,
];
