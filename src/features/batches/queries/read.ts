import { isoTime, isoTimeOrNull } from "../../../base/phrases.js";
import { allOf, olderThan, type Sql, sql } from "../../../db/sql.js";
import { first, only, rows, type Work } from "../../../db/work.js";
import type { BatchCounts, BatchState, BatchView } from "../../../engine/job/batch-types.js";
import { shownRefs } from "../../../engine/job/refs.js";
import { parseObject } from "../../../engine/job/stored-json.js";
import { isSuspended } from "../../../engine/wait/wait.js";
import { followUpCanWait } from "./follow-ups.js";

type BatchFilter = Record<"name" | "after", string | null> & { state: BatchState | null; limit: number };

interface BatchRow
  extends Pick<BatchView, "id" | "name" | "state" | "reason" | "followUpId">,
    Omit<BatchView["chunkStates"], "queued"> {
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
  followUp: string | null;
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
  const chunksWhere = (condition: Sql) => sql`count(batch_items) filter (where ${condition})`;
  const row = yield* first<BatchRow>(sql`
    select cast(b.id as text) as id, name, state, reason, refs, created_at, ended_at, b.chunks, b.items,
      cast(follow_up_id as text) as follow_up_id, follow_up, w.chunks as waiting_chunks, w.items as waiting_items,
      s.chunks + pruned_succeeded_chunks as succeeded_chunks, s.items + pruned_succeeded_items as succeeded_items,
      w.running, w.suspended, s.chunks as succeeded, s.dead, s.dismissed, s.cancelled,
      case when ${followUpCanWait} then cast(s.last_dead as text) end as held_by
    from jobwarden.batches b,
      (select count(batch_items) as chunks, coalesce(sum(batch_items), 0) as items,
          ${chunksWhere(sql`worker is not null`)} as running, ${chunksWhere(sql`worker is null and ${isSuspended}`)} as suspended
        from jobwarden.jobs j where batch_id = ${own}) w,
      (select count(batch_items) ${succeeded} as chunks, coalesce(sum(batch_items) ${succeeded}, 0) as items,
          ${chunksWhere(sql`state = 'dead'`)} as dead, ${chunksWhere(sql`state = 'dismissed'`)} as dismissed,
          ${chunksWhere(sql`state = 'cancelled'`)} as cancelled, max(id) filter (where state = 'dead') as last_dead
        from jobwarden.finished where batch_id = ${own}) s
    where b.id = ${own}`);
  if (!row) return null;
  const { running, suspended, succeeded: kept, dead, dismissed, cancelled } = row;
  const queued = row.waitingChunks - running - suspended;
  const batch = {
    id: row.id,
    name: row.name,
    state: row.state,
    chunks: countsOf(row.chunks, row.succeededChunks, row.waitingChunks),
    chunkStates: { queued, running, suspended, succeeded: kept, dead, dismissed, cancelled },
    items: countsOf(row.items, row.succeededItems, row.waitingItems),
    refs: shownRefs(row.refs),
    createdAt: isoTime(row.createdAt),
    endedAt: isoTimeOrNull(row.endedAt),
    reason: row.reason,
    followUpId: row.followUpId,
    followUpName: row.followUp === null ? null : nameIn(row.followUp),
    followUpWaits: row.heldBy !== null,
  };
  return { batch, heldBy: row.heldBy };
}

function nameIn(followUp: string): string | null {
  const name = parseObject(followUp)?.name;
  return typeof name === "string" ? name : null;
}

function matching({ name, state }: Pick<BatchFilter, "name" | "state">): Sql {
  return allOf(name !== null && sql`name = ${name}`, state !== null && sql`state = ${state}`);
}

export function* countBatches({ limit, ...filter }: Omit<BatchFilter, "after">): Work<number> {
  const found = sql`select 1 from jobwarden.batches where ${matching(filter)} limit ${limit}`;
  return (yield* only<{ batches: number }>(sql`select count(*) as batches from (${found}) b`)).batches;
}

/** Newest first. */
export function* readBatches({ after, limit, ...filter }: BatchFilter): Work<BatchView[]> {
  const found = yield* rows<{ id: string }>(sql`
    select cast(b.id as text) as id from jobwarden.batches b
    where ${allOf(matching(filter), olderThan(sql`b.id`, after))}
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
