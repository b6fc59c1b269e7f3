import { type Dialect, forUpdate, inIds, type Sql, skipLocked, sql, subquery } from "../../../db/sql.js";
import { rows, run, type Work } from "../../../db/work.js";
import { insertFor } from "../../../engine/enqueue/insert.js";
import type { BatchView } from "../../../engine/job/batch-types.js";
import type { NewJob } from "../../../engine/job/new-job.js";
import { outcomeOf } from "../policy.js";
import { incomplete } from "./fill.js";
import { readFollowUps } from "./follow-ups.js";
import { readBatchAndHold } from "./read.js";

// These are conditions on a row `b` of `batches` that has not ended. A subquery with "order by … limit 1" stays on the
// index, where exists() may read the table.

const drained = sql`(b.state = 'running'
  and coalesce((select j.batch_id from jobwarden.jobs j where j.batch_id >= b.id order by j.batch_id limit 1), 0) <> b.id
  and (b.follow_up is null or coalesce((select f.state from jobwarden.finished f where f.id = b.held_by), '') <> 'dead'))`;
const lapsed = sql`(b.state = 'filling' and b.parent_id is null and b.lapses_at <= jobwarden.now())`;
const orphaned = sql`(b.state = 'filling' and b.parent_id is not null
  and (select 1 from jobwarden.jobs p where p.id = b.parent_id) is null)`;

export const anyBatchToEnd = sql`exists (
  select 1 from jobwarden.batches b where b.ended_at is null and (${drained} or ${lapsed} or ${orphaned}))`;

function openBatches(condition: Sql, limit: number): Sql {
  return sql`from jobwarden.batches b where b.ended_at is null and ${condition} order by b.id limit ${limit} ${skipLocked}`;
}

/** Ends batches whose producer is gone, and returns them. */
export function* abandonBatches(limit: number): Work<{ id: string; name: string; reason: string }[]> {
  const reason = sql`case when parent_id is null then 'Its producer crashed, froze or lost the database.'
    else 'Job ' || parent_id || ' ended before it had enqueued everything.' end`;
  const abandoned = yield* rows<{ id: string; name: string; reason: string }>(sql`
    update jobwarden.batches set ${incomplete(reason)}
    where id in (select b.id ${openBatches(sql`(${orphaned} or (${lapsed} and b.suspect = 1))`, limit)})
    returning cast(id as text) as id, name, reason`);
  // The silence may have been the database's own outage, so a producer gets its whole time once more.
  yield* run(sql`
    update jobwarden.batches set suspect = 1, lapses_at = jobwarden.now() + timeout_ms
    where id in (select b.id ${openBatches(sql`${lapsed} and b.suspect = 0`, limit)})`);
  return abandoned;
}

/**
 * Ends batches whose chunks have all ended, unless the follow-up waits for a dead one. Each one's follow-up commits with
 * that, so exactly once.
 */
export function* finishBatches(dialect: Dialect, limit: number): Work<Record<"finished" | "held", BatchView[]>> {
  const due = yield* readFollowUps(openBatches(drained, limit));
  const finished: BatchView[] = [];
  const held: BatchView[] = [];
  for (const { id, followUp } of due) {
    const found = yield* readBatchAndHold(id);
    // A dead chunk may have been requeued since the first statement.
    if (!found || found.batch.chunks.waiting > 0) continue;
    const { batch, heldBy } = found;
    if (heldBy !== null) {
      yield* run(sql`update jobwarden.batches set held_by = ${heldBy} where id = ${id}`);
      held.push(batch);
      continue;
    }
    const followUpId = followUp && (yield* addFollowUp(dialect, followUp, batch));
    yield* run(sql`
      update jobwarden.batches set state = 'finished', ended_at = jobwarden.now(), follow_up = null,
        follow_up_id = ${followUpId}
      where id = ${id}`);
    finished.push(batch);
  }
  return { finished, held };
}

/** Locks the full batches with a follow-up that these finished jobs are chunks of, so that the last one sees the others. */
export function* lockBatchesOf(jobIds: readonly string[]): Work<boolean> {
  const locked = yield* rows(sql`
    select 1 from jobwarden.batches b where b.state = 'running' and b.follow_up is not null
      and b.id ${subquery(sql`select batch_id from jobwarden.finished where id ${inIds(jobIds)} and batch_id is not null`)}
    order by b.id ${forUpdate}`);
  return locked.length > 0;
}

function* addFollowUp(dialect: Dialect, job: NewJob, batch: BatchView): Work<string> {
  const [id] = (yield* insertFor(dialect)([{ ...job, batch: { id: batch.id, items: null } }])) as [string];
  yield* run(sql`update jobwarden.jobs set journaled = 1 where id = ${id}`);
  yield* run(sql`
    insert into jobwarden.journal (job_id, kind, name, value, started_at)
    values (${id}, 'batch', '', ${JSON.stringify(outcomeOf(batch))}, jobwarden.now())`);
  return id;
}
