import { type Sql, sql } from "../db/sql.js";

/** True when some alert has waited for `afterMs`, and no channel has had it or a later one of its incident. */
export function anyAlertUnheard(afterMs: number): Sql {
  return sql`exists (
    select 1 from jobwarden.outbox o where o.sent_at is null and o.created_at <= jobwarden.now() - ${afterMs}
      and not exists (
        select 1 from jobwarden.outbox twin
        where twin.incident_id = o.incident_id and twin.created_at >= o.created_at and twin.sent_at is not null))`;
}
