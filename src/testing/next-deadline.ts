import { join, type Sql, sql } from "../db/sql.js";
import { only, type Work } from "../db/work.js";
import { FLUSH_ALLOWANCE_MS } from "../features/job-alerts/trouble-queries.js";
import { readOutlook } from "../features/schedules/queries.js";

const deadlines: [time: Sql, table: Sql][] = [
  [sql`started_at + soft_ms`, sql`jobwarden.running`],
  [sql`moved_at + progress_ms`, sql`jobwarden.running`],
  [sql`moved_at + progress_ms + ${FLUSH_ALLOWANCE_MS}`, sql`jobwarden.running`],
  [sql`started_at + hard_ms`, sql`jobwarden.running`],
  [sql`lapses_at`, sql`jobwarden.runtime_limits`],
  [sql`deadline_at`, sql`jobwarden.monitors`],
  [sql`due_at`, sql`jobwarden.held_alerts`],
  [sql`ends_at`, sql`jobwarden.silences`],
];

/** When the next tick is due, or a timeout, pause, monitor, digest or silence runs out; Infinity if there is none. */
export function* nextDeadline(): Work<number> {
  const { dueInMs } = yield* readOutlook([]);
  const each = deadlines.map(([time, table]) => sql`select ${time} as at from ${table}`);
  const { at, now } = yield* only<{ at: number | null; now: number }>(
    sql`select min(at) as at, jobwarden.now() as now from (${join(each, " union all ")}) d where at > jobwarden.now()`,
  );
  return Math.min(at ?? Number.POSITIVE_INFINITY, dueInMs > 0 ? now + dueInMs : Number.POSITIVE_INFINITY);
}
