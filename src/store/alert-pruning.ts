import { GIVE_UP_AFTER_MS } from "../core/delivery.js";
import { skipLocked, sql } from "./sql.js";
import { rows, type Work } from "./work.js";

const KEEP_MS = 90 * 86_400_000;

/** Deletes up to `limit` old sent messages and up to `limit` old resolved incidents. Returns how many rows went. */
export function* pruneAlerts(limit: number): Work<number> {
  const messages = yield* rows(sql`
    delete from jobwarden.outbox where id in (
      select id from jobwarden.outbox where sent_at < jobwarden.now() - ${KEEP_MS} limit ${limit} ${skipLocked})
    returning 1 as deleted`);
  const incidents = yield* rows(sql`
    delete from jobwarden.incidents where id in (
      select id from jobwarden.incidents where resolved_at < jobwarden.now() - ${KEEP_MS} limit ${limit} ${skipLocked})
    returning 1 as deleted`);
  return messages.length + incidents.length;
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
