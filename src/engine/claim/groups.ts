/*
 * With `collect`, a claim starts calls. It looks at the first `max` due jobs of a lane, or of a key whose turn it is, and
 * takes them once they are enough or the oldest has waited. Until then they stay unclaimed, and the answer says when to ask
 * again. The jobs of a call get one `call_id`, and take one slot, one place under each cap and one token of each rate.
 *
 * Jobs that come back from a failed call have a `split_size` (`settle/shared-calls.ts`). They keep their run time, so they are
 * at the front, and they wait for nobody. Those with the smallest size go first, in calls of that size.
 *
 * SQLite's claim runs this code, and postgres-groups.ts has the same rules in SQL.
 */
import { type Sql, sql } from "../../db/sql.js";
import { rows, type Work } from "../../db/work.js";
import type { Collect } from "../job/collect.js";

/** The most bytes of stored input in one call. */
export const CALL_BYTES = 16 * 1024 * 1024;

/** For rows of `running`: how many slots and places they take. */
export const placesTaken = sql`(count(*) - count(call_id) + count(distinct call_id || ' ' || claim || ' ' || worker))`;

/** For a row `c` of `jobs`. */
export const storedBytes = sql`octet_length(c.input) + coalesce(octet_length(c.secrets), 0)`;

/** When a row `c` of `jobs` has waited long enough. It spends at most half of its `expireAfter` on that. */
export function waitedAt(waitMs: Sql): Sql {
  return sql`c.run_at + case when c.split_size is not null then 0
    when c.expire_ms / 2 < ${waitMs} then c.expire_ms / 2 else ${waitMs} end`;
}

interface Waiting {
  id: string;
  runAt: number;
  waitedAt: number;
  splitSize: number | null;
  bytes: number;
}

/** The next call of a lane or a key. */
export interface Group {
  ids: string[];
  /** The first waiting job, which need not be among them. */
  head: { runAt: number; id: string };
  readyAt: number;
}

/** `due` is the `from` clause of the due jobs `c`, with their order. Null if there are none. */
export function* nextGroup(due: Sql, { max, waitMs }: Collect, now: number): Work<Group | null> {
  const waiting = yield* rows<Waiting>(sql`
    select cast(c.id as text) as id, c.run_at, ${waitedAt(sql`${waitMs}`)} as waited_at, c.split_size, ${storedBytes} as bytes
    from ${due} limit ${max}`);
  return groupOf(waiting, max, now);
}

function groupOf(waiting: readonly Waiting[], max: number, now: number): Group | null {
  const [head] = waiting;
  if (!head) return null;
  const size = Math.min(...waiting.map((job) => job.splitSize ?? Number.POSITIVE_INFINITY));
  const alike = Number.isFinite(size) ? waiting.filter((job) => job.splitSize === size).slice(0, size) : waiting;
  const ids: string[] = [];
  let bytes = 0;
  for (const job of alike) {
    bytes += job.bytes;
    if (bytes <= CALL_BYTES || ids.length === 0) ids.push(job.id);
  }
  const isFull = waiting.length === max || bytes > CALL_BYTES;
  const readyAt = isFull ? now : Math.max(now, Math.min(...waiting.map((job) => job.waitedAt)));
  return { ids, head: { runAt: head.runAt, id: head.id }, readyAt };
}
