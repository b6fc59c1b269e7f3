import { DAY } from "../../base/duration.js";
import { inIds, sql, tableOf } from "../../db/sql.js";
import { rows, run, type Work } from "../../db/work.js";
import type { PrunedJob, Sweep } from "../../engine/hooks.js";
import type { FinishedState } from "../../engine/job/job-view.js";
import { ERASED, hasRefs, parseRefs } from "../../engine/job/refs.js";
import { anyOlder, deleteSome } from "../../engine/recover/prune.js";
import type { ErasureHooks } from "../erasure.js";
import { cancelBatches } from "./queries/cancel.js";

const BATCH_KEEP_MS = 30 * DAY;

/** Only successes need keeping: a chunk that neither waits nor has succeeded has failed. */
export function* keepBatchCounts(jobs: readonly PrunedJob[], state: FinishedState): Work<void> {
  const chunks = jobs.filter((job) => job.batchItems !== null);
  if (state !== "succeeded" || chunks.length === 0) return;
  const table = tableOf(chunks, {
    batch_id: ["bigint", (chunk) => chunk.batchId],
    items: ["bigint", (chunk) => chunk.batchItems],
  });
  yield* run(sql`
    update jobwarden.batches as b set pruned_succeeded_chunks = pruned_succeeded_chunks + p.chunks,
      pruned_succeeded_items = pruned_succeeded_items + p.items
    from (select batch_id, count(*) as chunks, sum(items) as items from ${table} c group by batch_id) p
    where b.id = p.batch_id`);
}

/** A batch stays for a month at least, and for as long as any of its jobs does, or the job that filled it. */
const prunable = sql`ended_at < jobwarden.now() - ${BATCH_KEEP_MS} and alert is null
  and coalesce((select min(batch_id) from jobwarden.jobs where batch_id >= t.id), 0) <> t.id
  and coalesce((select min(batch_id) from jobwarden.finished where batch_id >= t.id), 0) <> t.id
  and (select 1 from jobwarden.jobs j where j.id = t.parent_id) is null
  and (select 1 from jobwarden.finished f where f.id = t.parent_id) is null`;

export const batchSweep: Sweep = {
  due: anyOlder(sql`ended_at`, sql`jobwarden.batches where ended_at is not null`, BATCH_KEEP_MS),
  *run(limit) {
    return (yield* deleteSome({ table: sql`jobwarden.batches`, where: prunable }, limit)).length;
  },
};

export const batchErasure: ErasureHooks = {
  *endBatches({ refs, dryRun }) {
    const cancelled = yield* cancelBatches({ name: null, refs }, { dryRun });
    const batches = yield* rows<{ id: string; refs: string }>(
      sql`select cast(id as text) as id, refs from jobwarden.batches where refs is not null`,
    );
    const ids = batches.filter((batch) => hasRefs(parseRefs(batch.refs), refs)).map(({ id }) => id);
    if (!dryRun) {
      yield* run(sql`
        update jobwarden.batches set refs = null, follow_up = null, reason = case when reason is not null then ${ERASED} end
        where id ${inIds(ids)}`);
    }
    return [...cancelled, ...ids];
  },

  *otherErrors(name, refs) {
    const batches = yield* rows<{ reason: string; refs: string | null }>(
      sql`select reason, refs from jobwarden.batches where name = ${name} and reason is not null`,
    );
    return batches.filter((batch) => !hasRefs(parseRefs(batch.refs), refs)).map(({ reason }) => reason);
  },
};
