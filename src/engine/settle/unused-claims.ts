import { inIds, sql } from "../../db/sql.js";
import { run, type Work } from "../../db/work.js";

/**
 * For locked jobs that were claimed and handed back before their handler was called. One that has no earlier attempt
 * has still never started, so `replace` can give it a newer input.
 */
export function* forgetUnusedClaims(ids: readonly string[]): Work<void> {
  if (ids.length === 0) return;
  yield* run(sql`
    update jobwarden.jobs as j set started_at = null, moved_at = null, version = null
    where j.id ${inIds(ids)} and (select 1 from jobwarden.attempts a where a.job_id = j.id limit 1) is null`);
}
