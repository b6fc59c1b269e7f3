import { DAY } from "../base/duration.js";
import { inTexts, type Sql, skipLocked, sql } from "../db/sql.js";
import { rows, type Work } from "../db/work.js";
import { leaseHolds } from "../engine/recover/workers.js";
import { GIVE_UP_AFTER_MS } from "./delivery.js";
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

const KEEP_MS = 90 * DAY;

const aging = [
  { table: sql`jobwarden.outbox`, end: sql`sent_at` },
  { table: sql`jobwarden.held_alerts`, end: sql`created_at` },
  { table: sql`jobwarden.silences`, end: sql`ends_at` },
  { table: sql`jobwarden.incidents`, end: sql`resolved_at` },
];

/** Deletes up to `limit` each of old messages, ended silences and resolved incidents. Returns how many rows went. */
export function* pruneAlerts(limit: number): Work<number> {
  let deleted = 0;
  for (const { table, end } of aging) {
    const gone = yield* rows(sql`
      delete from ${table} where id in (
        select id from ${table} where ${end} < jobwarden.now() - ${KEEP_MS} limit ${limit} ${skipLocked})
      returning 1 as deleted`);
    deleted += gone.length;
  }
  return deleted;
}

/** Deletes messages that their channel has not taken for days. One that nobody has tried or shown is kept. */
export function* giveUpMessages(
  limit: number,
): Work<{ incident: string; channel: string; lastError: string | null }[]> {
  return yield* rows(sql`
    delete from jobwarden.outbox where id in (
      select id from jobwarden.outbox
      where sent_at is null and created_at < jobwarden.now() - ${GIVE_UP_AFTER_MS}
        and (failures > 0 or copied_at is not null)
      limit ${limit} ${skipLocked})
    returning cast(incident_id as text) as incident, channel, last_error`);
}
