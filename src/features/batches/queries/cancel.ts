import { forUpdate, inIds, nothing, sql } from "../../../db/sql.js";
import { run, type Work } from "../../../db/work.js";
import { parseRefs } from "../../../engine/job/refs.js";
import { type BatchSelection, whatIsCancelled } from "../policy.js";
import { readFollowUps } from "./follow-ups.js";

/** An incomplete batch can still make jobs, because a requeue of the job that was filling it takes it up again. */
const canMakeJobs = sql`(ended_at is null or (state = 'incomplete' and parent_id is not null))`;

/** Ends the selected batches and drops the selected follow-ups. Returns the ids of the batches that this changes. */
export function* cancelBatches(selection: BatchSelection, { dryRun }: { dryRun: boolean }): Work<string[]> {
  const seen = (yield* select(selection, null)).map(({ id }) => id);
  if (dryRun || seen.length === 0) return seen;
  const locked = yield* select(selection, seen);
  const ids = locked.map(({ id }) => id);
  yield* run(sql`update jobwarden.batches set follow_up = null, follow_up_when = 'never' where id ${inIds(ids)}`);
  yield* run(sql`
    update jobwarden.batches set state = 'cancelled', ended_at = jobwarden.now(), reason = null, alert = null
    where id ${inIds(locked.flatMap(({ id, cancelled }) => (cancelled === "batch" ? [id] : [])))}`);
  return ids;
}

/** With `lock`, it reads only those batches, and locks them. */
function* select(selection: BatchSelection, lock: readonly string[] | null) {
  const found = yield* readFollowUps(sql`
    from jobwarden.batches b
    where ${canMakeJobs} ${lock ? sql`and b.id ${inIds(lock)}` : nothing} order by b.id ${lock ? forUpdate : nothing}`);
  return found.flatMap(({ id, name, refs, followUp }) => {
    const cancelled = whatIsCancelled({ name, refs: parseRefs(refs) }, followUp, selection);
    return cancelled && id === (selection.batch ?? id) ? [{ id, cancelled }] : [];
  });
}
