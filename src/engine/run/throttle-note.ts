import { SECOND } from "../../base/duration.js";
import { sql } from "../../db/sql.js";
import { first, type Work } from "../../db/work.js";
import { parseObject } from "../job/stored-json.js";
import { attemptNote, type JournalEntry } from "./steps/journal.js";

/** A wait in `ctx.throttle` that is at least this long is written down, for `why`. A shorter one costs no write. */
export const NOTED_THROTTLE_MS = SECOND;

export interface ThrottleWait {
  name: string;
  since: number;
  until: number;
}

/** Its end is known beforehand, so nothing is written when the wait is over. */
export function throttleNote(attempt: { worker: string; claim: number }, name: string, waitMs: number): JournalEntry {
  return attemptNote("throttle", attempt, { name, waitMs: Math.ceil(waitMs) });
}

/** The throttle at which a running job waits now. */
export function* readThrottleWait(id: string, now: number): Work<ThrottleWait | null> {
  const note = yield* first<{ value: string; since: number }>(sql`
    select t.value, t.ended_at as since from jobwarden.jobs j
    join jobwarden.journal t on t.job_id = j.id and t.kind = 'throttle' and t.name = j.worker || ' ' || j.claim
    where j.id = cast(${id} as bigint)`);
  const { name, waitMs } = parseObject(note?.value ?? "") ?? {};
  if (!note || typeof name !== "string" || typeof waitMs !== "number" || note.since + waitMs <= now) return null;
  return { name, since: note.since, until: note.since + waitMs };
}
