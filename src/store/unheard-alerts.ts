import { sql } from "./sql.js";
import { holds, type Work } from "./work.js";

/** True when some alert has reached none of its channels for `afterMs`. Its copies differ only in their channel. */
export function anyAlertUnheard(afterMs: number): Work<boolean> {
  return holds(sql`exists (
    select 1 from jobwarden.outbox o where o.sent_at is null and o.created_at <= jobwarden.now() - ${afterMs}
      and not exists (
        select 1 from jobwarden.outbox twin
        where twin.incident_id = o.incident_id and twin.alert = o.alert and twin.sent_at is not null))`);
}
