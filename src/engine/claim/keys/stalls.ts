/*
 * A key is stalled while a hold, a dead letter or an older job that is not due keeps its jobs from starting. That wait is no
 * backlog, also once it is over, so a claim notes in `key_stalls` when it last saw the key stalled.
 */
import { type Sql, sql } from "../../../db/sql.js";

/** For a row of `key_turns`. */
export const wasStalled = sql`coalesce(waits_for in ('hold', 'order'), false)`;

/** `keys` is a table with the column `key`, in which none comes twice. */
export function noteStalls(name: Sql, keys: Sql, now: Sql): Sql {
  return sql`insert into jobwarden.key_stalls (name, key, ended_at) select ${name}, s.key, ${now} from ${keys} s where true
    on conflict (name, key) do update set ended_at = excluded.ended_at`;
}
