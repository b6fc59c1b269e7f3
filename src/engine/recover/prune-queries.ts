import { withFinishedNames } from "../../admin/inspect/job-search.js";
import { DAY } from "../../base/duration.js";
import { byDialect, type Dialect, inIds, join, type Sql, skipLocked, sql, tableOf } from "../../db/sql.js";
import { rows, run, type Work } from "../../db/work.js";
import { holdsFollowUp } from "../../features/batches/queries.js";
import { keepRecoveredTicks } from "../../features/schedules/tick-queries.js";
import { countedUntil } from "../../features/stats/queries.js";
import type { FinishedState } from "../job/job-view.js";

const BATCH_KEEP_MS = 30 * DAY;
const FINISHED_STATES = ["succeeded", "cancelled", "dismissed", "dead"] as const;

const oldReceipt = sql`at < jobwarden.now() - ${DAY / 24}`;
const longEnded = sql`state <> 'live' and ended_at < jobwarden.now() - ${DAY}`;
/**
 * For a row `d` of `definitions`. The newest of each name stays, so that a job can be explained with every process down.
 * So does the newest from a worker, which says whether the job still has an `onDead`.
 */
const superseded = sql`not exists (select 1 from jobwarden.workers w where w.id = d.publisher and w.state = 'live')
  and exists (select 1 from jobwarden.definitions n where n.kind = d.kind and n.name = d.name
    and n.published_at > d.published_at and n.runs >= d.runs)`;

interface PrunedJob {
  id: string;
  batchId: string | null;
  batchItems: number | null;
}

/** What is pruned apart from jobs. */
export type Leftover = "onceKeys" | "reservations" | "batches" | "receipts" | "processes";

type Prunable = { name: string; kind: FinishedState } | { name: null; kind: Leftover };

/** Where something may be past its time, in one statement that reads only the old end of each index. */
export function findPrunable(
  dialect: Dialect,
  keepMs: Record<FinishedState, number | null> & { onceKeys: number },
): Work<Prunable[]> {
  const oldest = (column: Sql, rows: Sql, ms: number) =>
    sql`(select ${column} from ${rows} order by ${column} limit 1) < jobwarden.now() - ${ms}`;
  const jobs = FINISHED_STATES.flatMap((state) => {
    const ms = keepMs[state];
    if (ms === null) return [];
    const ended = sql`jobwarden.finished f where f.name = names.name and f.state = ${state}`;
    return sql`select name, cast(${state} as text) from names where ${oldest(sql`ended_at`, ended, ms)}`;
  });
  const leftovers: [Leftover, Sql][] = [
    ["onceKeys", oldest(sql`done_at`, sql`jobwarden.once_keys where done_at is not null`, keepMs.onceKeys)],
    [
      "reservations",
      oldest(
        sql`orphaned_at`,
        sql`jobwarden.once_keys where done_at is null and orphaned_at is not null`,
        keepMs.onceKeys,
      ),
    ],
    ["batches", oldest(sql`ended_at`, sql`jobwarden.batches where ended_at is not null`, BATCH_KEEP_MS)],
    ["processes", sql`exists (select 1 from jobwarden.workers where ${longEnded})`],
    ["processes", sql`exists (select 1 from jobwarden.definitions d where ${superseded})`],
  ];
  if (dialect === "postgres") {
    leftovers.push(
      ["receipts", sql`exists (select 1 from jobwarden.receipts where ${oldReceipt})`],
      ["processes", sql`exists (select 1 from jobwarden.claims)`],
    );
  }
  const others = leftovers.map(
    ([kind, due]) => sql`select cast(null as text) as name, cast(${kind} as text) as kind where ${due}`,
  );
  return rows(sql`
    ${withFinishedNames}
    select distinct name, kind from (${join([...others, ...jobs], " union all ")}) due`);
}

/** Deletes up to `limit` old jobs with all that belongs to them, and returns how many. */
export function* pruneJobs(name: string, state: FinishedState, keepMs: number, limit: number): Work<number> {
  // A succeeded job stays for as long as it keeps its key, and a dead letter until an incident has counted it
  // and while a batch's follow-up waits for it.
  // A schedule's job stays until its tick has a copy of how it ended.
  const jobs = yield* rows<PrunedJob>(sql`
    delete from jobwarden.finished where id ${subquery(sql`
      select id from jobwarden.finished as finished
      where name = ${name} and state = ${state} and ended_at < jobwarden.now() - ${keepMs}
        and ended_at < ${countedUntil}
        and (state <> 'succeeded' or keep_key_ms is null or ended_at + keep_key_ms < jobwarden.now())
        and (state <> 'dead' or (incident_id is not null and not ${holdsFollowUp(sql`finished.batch_id`)}))
        and (select 1 from jobwarden.ticks t where t.job_id = finished.id and t.state = 'enqueued') is null
      order by ended_at limit ${limit} ${skipLocked}`)}
    returning cast(id as text) as id, cast(batch_id as text) as batch_id, batch_items`);
  if (jobs.length === 0) return 0;
  if (state === "succeeded") {
    yield* keepBatchCounts(jobs);
    yield* keepRecoveredTicks(jobs.map((job) => job.id));
  }
  const ids = inIds(jobs.map((job) => job.id));
  for (const table of [
    sql`jobwarden.attempts`,
    sql`jobwarden.refs`,
    sql`jobwarden.journal`,
    sql`jobwarden.audit_jobs`,
  ]) {
    yield* run(sql`delete from ${table} where job_id ${ids}`);
  }
  yield* run(sql`update jobwarden.once_keys set orphaned_at = jobwarden.now() where done_at is null and job_id ${ids}`);
  return jobs.length;
}

/** Only successes need keeping: a chunk that neither waits nor has succeeded has failed. */
function* keepBatchCounts(jobs: readonly PrunedJob[]): Work<void> {
  const chunks = jobs.filter((job) => job.batchItems !== null);
  if (chunks.length === 0) return;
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
export function* pruneBatches(limit: number): Work<number> {
  const batches = yield* rows(sql`
    delete from jobwarden.batches where id ${subquery(sql`
      select id from jobwarden.batches b where ended_at < jobwarden.now() - ${BATCH_KEEP_MS} and alert is null
        and coalesce((select min(batch_id) from jobwarden.jobs where batch_id >= b.id), 0) <> b.id
        and coalesce((select min(batch_id) from jobwarden.finished where batch_id >= b.id), 0) <> b.id
        and (select 1 from jobwarden.jobs j where j.id = b.parent_id) is null
        and (select 1 from jobwarden.finished f where f.id = b.parent_id) is null
      limit ${limit} ${skipLocked}`)}
    returning 1`);
  return batches.length;
}

export function* pruneOnceKeys(keepMs: number, limit: number): Work<number> {
  const keys = yield* rows(sql`
    delete from jobwarden.once_keys where key ${subquery(sql`
      select key from jobwarden.once_keys where done_at < jobwarden.now() - ${keepMs} limit ${limit} ${skipLocked}`)}
    returning key`);
  return keys.length;
}

/** A reservation outlives its job, to warn the next one that the step may have been done. That one may take it over. */
export function* pruneReservations(keepMs: number, limit: number): Work<number> {
  const keys = yield* rows(sql`
    delete from jobwarden.once_keys where key ${subquery(sql`
      select key from jobwarden.once_keys k where done_at is null and orphaned_at < jobwarden.now() - ${keepMs}
        and (select 1 from jobwarden.jobs j where j.id = k.job_id) is null
        and (select 1 from jobwarden.finished f where f.id = k.job_id) is null
      limit ${limit} ${skipLocked}`)}
    returning key`);
  return keys.length;
}

/** A receipt is needed only while its enqueue may still be asked about, or still be on its way. */
export function* pruneReceipts(limit: number): Work<number> {
  const receipts = yield* rows(sql`
    delete from jobwarden.receipts where ctid = any(array(
      select ctid from jobwarden.receipts where ${oldReceipt} limit ${limit} ${skipLocked}))
    returning 1`);
  return receipts.length;
}

/** Forgets processes that ended a day ago, and what ended processes left behind. */
export function* pruneProcesses(dialect: Dialect): Work<void> {
  yield* run(sql`delete from jobwarden.workers where ${longEnded}`);
  yield* run(sql`delete from jobwarden.definitions as d where ${superseded}`);
  if (dialect === "sqlite") return;
  yield* run(sql`
    delete from jobwarden.claims where ctid = any(array(
      select c.ctid from jobwarden.claims c where (
        select 1 from jobwarden.jobs j where j.id = any(c.job_ids) and j.worker = c.worker and j.claim = c.claim limit 1) is null
      ${skipLocked}))`);
}

/** Follows a column, like `in (…)`, and makes PostgreSQL run the subquery once and then use the index. */
function subquery(select: Sql): Sql {
  return byDialect({ postgres: sql`= any(array(${select}))`, sqlite: sql`in (${select})` });
}
