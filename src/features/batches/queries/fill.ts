import { unfinishedTypes } from "../../../admin/inspect/job-counts.js";
import { isQueueHeld } from "../../../admin/inspect/limit-holds.js";
import { type Dialect, forUpdate, inTexts, type Sql, sql } from "../../../db/sql.js";
import { databaseTime, first, holds, only, run, type Work } from "../../../db/work.js";
import { readLimitRules } from "../../../engine/claim/limits/queries.js";
import { addCalls } from "../../../engine/enqueue/queries.js";
import { snoozesOf } from "../../../engine/run/steps/queries.js";
import { markAwaited } from "../../../engine/wait/awaited.js";
import type { BatchOrder, StoredBatch } from "../policy.js";

const renewed = sql`lapses_at = jobwarden.now() + timeout_ms, suspect = 0`;

export function incomplete(reason: Sql): Sql {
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
