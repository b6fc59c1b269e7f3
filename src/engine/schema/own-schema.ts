import { UsageError } from "../../base/errors.js";
import { byDialect, sql } from "../../db/sql.js";
import type { Target } from "../../db/target.js";
import { first, type Work } from "../../db/work.js";

/** Something that has a name in the schema, unless the schema is ours. An application may have a `migrations` too. */
const stranger = byDialect({
  postgres: sql`
    with tables as (
      select c.oid, c.relname from pg_class c join pg_namespace n on n.oid = c.relnamespace
      where n.nspname = 'jobwarden' and c.relkind in ('r', 'p', 'v', 'm', 'f'))
    select relname::text as name from tables where not exists (
      select 1 from tables t join pg_attribute a on a.attrelid = t.oid
      where t.relname = 'migrations' and a.attname = 'oldest_compatible')
    order by 1 limit 1`,
  sqlite: sql`
    select name from sqlite_schema where lower(name) glob 'jobwarden_*' and not exists (
      select 1 from pragma_table_info('jobwarden_migrations') where name = 'oldest_compatible')
    order by 1 limit 1`,
});

/** Our tables go only into an empty schema: an upgrade locks all that is in it, and whoever drops it drops all. */
export function* requireOwnSchema({ dialect, location, schema }: Target): Work<void> {
  const found = yield* first<{ name: string }>(stranger);
  if (!found) return;
  const clash =
    dialect === "postgres"
      ? `The schema already holds "${found.name}", which is not jobwarden's`
      : `The name "${found.name}" already begins with "${schema}_", and could collide with jobwarden's tables`;
  throw new UsageError(`No tables were made in ${location}. ${clash}. Give \`schema\` a name that is not in use.`);
}
