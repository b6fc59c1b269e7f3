import { sql } from "../../db/sql.js";
import { only, type Work } from "../../db/work.js";
import { anyInInbox } from "../inbox/queries.js";

// Whether any worker is needed, and when. Limits are not asked, so a paused job counts.

export const anyJobDue = sql`exists (select 1 from jobwarden.jobs where run_at <= jobwarden.now())`;

/** A row from SQL needs a worker at once, whatever its delay. */
export const anyWorkDue = sql`(${anyJobDue} or ${anyInInbox})`;

/** Infinity if there is no job. */
export function* earliestRunAt(): Work<number> {
  const { at } = yield* only<{ at: number | null }>(sql`select min(run_at) as at from jobwarden.jobs`);
  return at ?? Number.POSITIVE_INFINITY;
}
