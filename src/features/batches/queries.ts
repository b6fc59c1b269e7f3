import { unfinishedTypes } from "../../admin/inspect/job-counts.js";
import { isQueueHeld } from "../../admin/inspect/limit-holds.js";
import { anyIncidentOpen } from "../../alerts/incidents/queries.js";
import { isoTime, isoTimeOrNull } from "../../base/phrases.js";
import { parseStored, readable } from "../../db/left-out.js";
import {
  allOf,
  type Dialect,
  forUpdate,
  inIds,
  inTexts,
  nothing,
  olderThan,
  type Sql,
  skipLocked,
  sql,
  subquery,
} from "../../db/sql.js";
import { databaseTime, first, holds, only, rows, run, type Work } from "../../db/work.js";
import { readLimitRules } from "../../engine/claim/limits/queries.js";
import { insertFor } from "../../engine/enqueue/insert.js";
import { addCalls } from "../../engine/enqueue/queries.js";
import type { BatchCounts, BatchState, BatchView } from "../../engine/job/batch-types.js";
import type { NewJob } from "../../engine/job/new-job.js";
import { parseRefs, shownRefs } from "../../engine/job/refs.js";
import { parseObject } from "../../engine/job/stored-json.js";
import { snoozesOf } from "../../engine/run/steps/queries.js";
import { markAwaited } from "../../engine/wait/awaited.js";
import { isSuspended } from "../../engine/wait/wait.js";
import { type BatchOrder, type BatchSelection, outcomeOf, type StoredBatch, whatIsCancelled } from "./policy.js";

const BATCHES_NAMED = 3;
const BATCHES_READ = 200;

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

type WithFollowUp = Pick<BatchRow, "id" | "name" | "refs"> & { followUp: NewJob | null };

/** `source` is a statement from its `from` on. A batch whose follow-up cannot be read is left out. */
function* readFollowUps(source: Sql): Work<WithFollowUp[]> {
  const found = yield* rows<Omit<WithFollowUp, "followUp"> & { followUp: string | null }>(
    sql`select cast(id as text) as id, name, refs, follow_up ${source}`,
  );
  return yield* readable(
    found,
    ({ id }) => `batch ${id}`,
    ({ followUp, ...row }) => ({
      ...row,
      followUp: followUp === null ? null : parseStored<NewJob>(followUp, "follow_up"),
    }),
  );
}

/** For a row `b` of `batches`: it has a follow-up to come, which a dead chunk holds back. */
const followUpCanWait = sql`(b.ended_at is null and b.follow_up is not null and b.follow_up_when = 'settled')`;

const renewed = sql`lapses_at = jobwarden.now() + timeout_ms, suspect = 0`;

function incomplete(reason: Sql): Sql {
  return sql`state = 'incomplete', ended_at = jobwarden.now(), reason = ${reason}, follow_up = null, alert = 'due'`;
}

/** Carries out a producer's order, unless the batch is no longer filling. `parentId` is the job that is the producer. */
export function* fillBatch(dialect: Dialect, order: BatchOrder, parentId: string | null): Work<StoredBatch> {
  if (order.kind === "open") yield* openBatch(order, parentId);
  const columns = sql`cast(id as text) as id, state, chunks, items, digest, reason`;
  const batch = yield* only<StoredBatch>(
    sql`select ${columns} from jobwarden.batches where uuid = ${order.uuid} ${forUpdate}`,
  );
  const change = (changes: Sql) =>
    only<StoredBatch>(sql`update jobwarden.batches set ${changes} where uuid = ${order.uuid} returning ${columns}`);
  if (order.kind === "open" && batch.state !== "filling" && parentId !== null) {
    const snoozes = sql`(select snoozes from jobwarden.batches where uuid = ${order.uuid})`;
    return { ...batch, snoozedSince: yield* holds(sql`${snoozes} < ${snoozesOf(parentId)}`) };
  }
  if (batch.state !== "filling" || order.kind === "open") return batch;
  if (order.kind === "renew") return yield* change(renewed);
  if (order.kind === "seal") return yield* change(sql`state = 'running'`);
  if (order.kind === "abandon") return yield* change(incomplete(sql`${order.reason}`));

  // Those before are stored already, by an order whose reply was lost.
  const chunks = order.chunks.slice(batch.chunks - order.from);
  const calls = chunks.map(({ job, items }) => [{ ...job, batch: { id: batch.id, items } }]);
  const { answers, refusals } = yield* addCalls(dialect, calls);
  if (yield* holds(sql`(select follow_up from jobwarden.batches where uuid = ${order.uuid}) is not null`)) {
    yield* markAwaited(answers.map(({ id }) => id));
  }
  const stored = chunks.filter((_, index) => !refusals[index]);
  const items = stored.reduce((sum, chunk) => sum + chunk.items, batch.items);
  const digest = stored.at(-1)?.digest ?? batch.digest;
  const after = yield* change(
    sql`chunks = ${batch.chunks + stored.length}, items = ${items}, digest = ${digest}, ${renewed}`,
  );
  const [refusal] = refusals;
  if (!refusal || !order.lookForHold) return after;
  const [rules, unfinished] = [yield* readLimitRules(), yield* unfinishedTypes()];
  return { ...after, held: isQueueHeld(rules, refusal.queue, unfinished, yield* databaseTime()) };
}

/** The uuid of the oldest batch that has one of these. */
export function* findBatch(uuids: readonly string[]): Work<string | null> {
  const found = yield* first<{ uuid: string }>(sql`
    select uuid from jobwarden.batches where uuid ${inTexts(uuids)} order by id`);
  return found?.uuid ?? null;
}

export function* readLastInput(id: string): Work<string | null> {
  const chunksIn = (table: Sql) =>
    sql`select id, input from ${table} where batch_id = cast(${id} as bigint) and batch_items is not null`;
  const last = yield* first<{ input: string | null }>(sql`
    select input from (${chunksIn(sql`jobwarden.jobs`)} union all ${chunksIn(sql`jobwarden.finished`)}) c
    order by id desc limit 1`);
  return last?.input ?? null;
}

/** A job that is requeued takes up the batch that it left incomplete. A follow-up that was cancelled stays so. */
function* openBatch(order: BatchOrder & { kind: "open" }, parentId: string | null): Work<void> {
  const { uuid, name, refs, followUp, followUpWhen, timeoutMs } = order;
  yield* run(sql`
    insert into jobwarden.batches as b (uuid, name, refs, follow_up, follow_up_when, parent_id, state, created_at,
      timeout_ms, lapses_at, snoozes)
    values (${uuid}, ${name}, ${refs && JSON.stringify(refs)}, ${followUp && JSON.stringify(followUp)},
      ${followUpWhen}, ${parentId}, 'filling', jobwarden.now(), ${timeoutMs}, jobwarden.now() + ${timeoutMs},
      ${parentId === null ? null : snoozesOf(parentId)})
    on conflict (uuid) do update set state = 'filling', ended_at = null, reason = null, alert = null,
      snoozes = excluded.snoozes,
      follow_up = case when b.follow_up_when <> 'never' then excluded.follow_up end,
      follow_up_when = case when b.follow_up_when <> 'never' then excluded.follow_up_when else 'never' end
    where b.state in ('filling', 'incomplete')`);
}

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

export function* readBatch(id: string): Work<BatchView | null> {
  return (yield* readBatchAndHold(id))?.batch ?? null;
}

/**
 * `heldBy` is a dead chunk that the follow-up waits for. One statement, so a chunk that ends, is requeued or is pruned
 * meanwhile is counted exactly once.
 */
function* readBatchAndHold(id: string): Work<{ batch: BatchView; heldBy: string | null } | null> {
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

/**
 * For a dead letter with this `batch_id`: a follow-up waits for it, or will once the job that left the batch incomplete
 * is requeued. If it were pruned, the follow-up would run without anybody having decided so.
 */
export function holdsFollowUp(batchId: Sql): Sql {
  return sql`(select 1 from jobwarden.batches b where b.id = ${batchId} and (${followUpCanWait}
    or (b.state = 'incomplete' and b.follow_up_when = 'settled' and coalesce(
      (select p.state from jobwarden.finished p where p.id = b.parent_id),
      (select 'dead' from jobwarden.jobs p where p.id = b.parent_id)) = 'dead'))) is not null`;
}

/** Says which follow-ups wait for an incident's dead letters, or for one dead letter. Null if none does. */
export function* readFollowUpNote(of: { incidentId: string } | { jobId: string }): Work<string | null> {
  const letters =
    "jobId" in of ? sql`f.id = cast(${of.jobId} as bigint)` : sql`f.incident_id = cast(${of.incidentId} as bigint)`;
  const found = yield* readFollowUps(sql`
    from jobwarden.batches b
    where ${followUpCanWait} and b.id in (select f.batch_id from jobwarden.finished f where f.state = 'dead' and ${letters})
    order by b.id limit ${BATCHES_NAMED + 1}`);
  const named = found.slice(0, BATCHES_NAMED).map(({ id, followUp }) => `"${followUp?.name}" of batch ${id}`);
  if (named.length === 0) return null;
  const list = `${named.join(", ")}${found.length > BATCHES_NAMED ? " and others" : ""}`;
  const subject = found.length === 1 ? `The follow-up ${list} waits` : `The follow-ups ${list} wait`;
  return `${subject} until each dead chunk has succeeded or been dismissed.`;
}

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

export const anyBatchAlert = sql`(
  (select name from jobwarden.batches where alert is not null order by name limit 1) is not null
  or ${anyIncidentOpen("batch-incomplete")})`;

/** The incomplete batches that no check has seen yet. */
export function raiseBatchAlerts(): Work<{ name: string; at: number }[]> {
  return rows(sql`
    update jobwarden.batches set alert = 'raised'
    where id in (select id from jobwarden.batches where alert = 'due' ${skipLocked})
    returning name, ended_at as at`);
}

/** Newest first. */
export function* readAlertedBatches(name: string) {
  const batches = yield* rows<{ id: string; items: number; reason: string; refs: string | null }>(sql`
    select cast(b.id as text) as id, items, reason, refs from jobwarden.batches b
    where name = ${name} and alert = 'raised' order by b.ended_at desc, b.id desc limit ${BATCHES_READ}`);
  return batches.map((batch) => ({ ...batch, refs: parseRefs(batch.refs) }));
}

export function* clearBatchAlerts(name: string): Work<void> {
  yield* run(sql`update jobwarden.batches set alert = null where name = ${name} and alert = 'raised'`);
}
