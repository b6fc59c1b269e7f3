import { inTexts, type Sql, skipLocked, sql } from "../db/sql.js";
import { rows, type Work } from "../db/work.js";
import { leaseHolds } from "../engine/recover/workers.js";
import type { AlertSettings } from "./options.js";

/** Only a message that has been stranded and shown, so that a process that restarts finds its messages again. */
function leftBehind(channels: readonly string[]): Sql {
  return sql`sent_at is null and copied_at is not null and not (channel ${inTexts(channels)})`;
}

export function anyLeftBehind(ownChannels: readonly string[]): Sql {
  return sql`exists (select 1 from jobwarden.outbox where ${leftBehind(ownChannels)})`;
}

/** The channels of every live process that has published alert settings under this name. */
export function* readLiveChannels(name: string): Work<string[]> {
  const found = yield* rows<{ body: string }>(sql`
    select distinct d.body from jobwarden.definitions d join jobwarden.workers w on w.id = d.publisher
    where d.kind = 'settings' and d.name = ${name} and ${leaseHolds}`);
  return found.flatMap(({ body }) => (JSON.parse(body) as AlertSettings).channels);
}

export function dropLeftBehind(kept: readonly string[], limit: number): Work<{ incident: string; channel: string }[]> {
  return rows(sql`
    delete from jobwarden.outbox where id in (
      select id from jobwarden.outbox where ${leftBehind(kept)} limit ${limit} ${skipLocked})
    returning cast(incident_id as text) as incident, channel`);
}
