import { join, type Sql, sql } from "../../db/sql.js";
import { only, type Work } from "../../db/work.js";
import { FLUSH_ALLOWANCE_MS } from "../../features/job-alerts/trouble-rules.js";

const deadlines: [time: Sql, table: Sql][] = [
  [sql`started_at + soft_ms`, sql`jobwarden.running`],
  [sql`moved_at + progress_ms`, sql`jobwarden.running`],
  [sql`moved_at + progress_ms + ${FLUSH_ALLOWANCE_MS}`, sql`jobwarden.running`],
  [sql`started_at + hard_ms`, sql`jobwarden.running`],
  [sql`run_at + expire_ms`, sql`jobwarden.jobs where expire_ms is not null and started_at is null`],
  [sql`lapses_at`, sql`jobwarden.runtime_limits`],
  [sql`deadline_at`, sql`jobwarden.monitors`],
  [sql`due_at`, sql`jobwarden.held_alerts`],
  [sql`ends_at`, sql`jobwarden.silences`],
  [sql`lapses_at`, sql`jobwarden.batches where state = 'filling' and parent_id is null`],
];

/** When the first timeout, pause, monitor, digest or silence runs out after that time; Infinity if none does. */
export function* nextDeadline(after: number): Work<number> {
  const each = deadlines.map(([time, table]) => sql`select ${time} as at from ${table}`);
  const { at } = yield* only<{ at: number | null }>(
    sql`select min(at) as at from (${join(each, " union all ")}) d where at > ${after}`,
  );
  return at ?? Number.POSITIVE_INFINITY;
}
