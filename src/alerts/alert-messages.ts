import { isoTime, isoTimeOrNull } from "../base/phrases.js";
import { sql } from "../db/sql.js";
import { rows, type Work } from "../db/work.js";
import type { MessageView } from "./incident-view.js";

const MAX_MESSAGES = 500;

type MessageRow = Omit<MessageView, "createdAt" | "sentAt"> & { createdAt: number; sentAt: number | null };

/** An incident's latest messages, oldest first. One that was held shows how the digest that stands for it has fared. */
export function* readIncidentMessages(incidentId: string): Work<MessageView[]> {
  const unsent = sql`when o.failures > 0 then 'failing' else 'waiting'`;
  const found = yield* rows<MessageRow>(sql`
    select type, channel, state, created_at, sent_at, failures, last_error from (
      select o.id, o.type, o.channel, case when o.sent_at is not null then 'sent' ${unsent} end as state,
        o.created_at, o.sent_at, o.failures, o.last_error
      from jobwarden.outbox o where o.incident_id = cast(${incidentId} as bigint) and o.type <> 'digest'
      union all
      select h.id, h.type, h.channel,
        case when h.digest_id is null then 'held' when o.sent_at is not null then 'in-digest' ${unsent} end,
        h.created_at, o.sent_at, coalesce(o.failures, 0), o.last_error
      from jobwarden.held_alerts h left join jobwarden.outbox o on o.id = h.digest_id
      where h.incident_id = cast(${incidentId} as bigint) and (h.digest_id is null or o.id is not null)
    ) m order by created_at desc, id desc limit ${MAX_MESSAGES}`);
  return found
    .reverse()
    .map((row) => ({ ...row, createdAt: isoTime(row.createdAt), sentAt: isoTimeOrNull(row.sentAt) }));
}
