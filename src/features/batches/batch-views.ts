import { isoTime, isoTimeOrNull } from "../../base/phrases.js";
import { allOf, olderThan, sql } from "../../db/sql.js";
import { first, rows, type Work } from "../../db/work.js";
import { shownRefs } from "../../engine/job/refs.js";
import { followUpCanWait } from "./batch-holds.js";
import type { BatchCounts, BatchState, BatchView } from "./policy.js";

interface BatchRow extends Pick<BatchView, "id" | "name" | "state" | "reason" | "followUpId"> {
  refs: string | null;
  createdAt: number;
  endedAt: number | null;
  chunks: number;
  items: number;
  waitingChunks: number;
  waitingItems: number;
  succeededChunks: number;
  succeededItems: number;
  heldBy: string | null;
}

export function* readBatch(id: string): Work<BatchView | null> {
  return (yield* readBatchAndHold(id))?.batch ?? null;
}

/**
 * `heldBy` is a dead chunk that the follow-up waits for. One statement, so a chunk that ends, is requeued or is pruned
 * meanwhile is counted exactly once.
 */
export function* readBatchAndHold(id: string): Work<{ batch: BatchView; heldBy: string | null } | null> {
  const own = sql`cast(${id} as bigint)`;
  // The state is tested in the aggregate, where it cannot draw the planner to another index.
  const succeeded = sql`filter (where state = 'succeeded')`;
  const row = yield* first<BatchRow>(sql`
    select cast(b.id as text) as id, name, state, reason, refs, created_at, ended_at, b.chunks, b.items,
      cast(follow_up_id as text) as follow_up_id, w.chunks as waiting_chunks, w.items as waiting_items,
      s.chunks + pruned_succeeded_chunks as succeeded_chunks, s.items + pruned_succeeded_items as succeeded_items,
      case when ${followUpCanWait} then cast(s.last_dead as text) end as held_by
    from jobwarden.batches b,
      (select count(batch_items) as chunks, coalesce(sum(batch_items), 0) as items
        from jobwarden.jobs where batch_id = ${own}) w,
      (select count(batch_items) ${succeeded} as chunks, coalesce(sum(batch_items) ${succeeded}, 0) as items,
          max(id) filter (where state = 'dead') as last_dead
        from jobwarden.finished where batch_id = ${own}) s
    where b.id = ${own}`);
  if (!row) return null;
  const batch = {
    id: row.id,
    name: row.name,
    state: row.state,
    chunks: countsOf(row.chunks, row.succeededChunks, row.waitingChunks),
    items: countsOf(row.items, row.succeededItems, row.waitingItems),
    refs: shownRefs(row.refs),
    createdAt: isoTime(row.createdAt),
    endedAt: isoTimeOrNull(row.endedAt),
    reason: row.reason,
    followUpId: row.followUpId,
    followUpWaits: row.heldBy !== null,
  };
  return { batch, heldBy: row.heldBy };
}

/** Newest first. */
export function* readBatches(
  name: string | null,
  state: BatchState | null,
  after: string | null,
  limit: number,
): Work<BatchView[]> {
  const found = yield* rows<{ id: string }>(sql`
    select cast(b.id as text) as id from jobwarden.batches b
    where ${allOf(name !== null && sql`name = ${name}`, state !== null && sql`state = ${state}`, olderThan(sql`b.id`, after))}
    order by b.id desc limit ${limit}`);
  const batches: BatchView[] = [];
  for (const { id } of found) {
    const batch = yield* readBatch(id);
    if (batch) batches.push(batch);
  }
  return batches;
}

function countsOf(total: number, succeeded: number, waiting: number): BatchCounts {
  return { total, succeeded, failed: total - succeeded - waiting, waiting };
}
