import { notifyDue } from "../../db/notifications.js";
import { byDialect, type Dialect, inIds, joinHint, literal, type Sql, sql, tableOf } from "../../db/sql.js";
import { inChunks, run, type Work } from "../../db/work.js";
import type { Enqueued, NewJob } from "../job/new-job.js";
import { reindexRefs } from "../job/refs.js";
import { place, Refused, refusalsOf } from "./backpressure/admission.js";
import { addOverflows } from "./backpressure/overflows.js";
import { dropOldest, lockQueue, measureQueue, saveLevel } from "./backpressure/queries.js";
import { keyHolders, lockKeys, lockUnstarted, type NamedKey } from "./keys.js";
import { insertJobs as insertIntoPostgres } from "./postgres-insert.js";
import { insertJobs as insertIntoSqlite } from "./sqlite-insert.js";
import { supersedeOthers } from "./superseded.js";
import { type KeyHolder, type KeyPlan, keyOf, planKeys } from "./unique-keys.js";

const CHUNK_JOBS = 5_000;
const CHUNK_CHARACTERS = 8_000_000;
const MOST_DELAYS = 10;

/** Inserts jobs with their refs, hints at them, and returns their ids in order. */
export type Insert = (jobs: readonly NewJob[]) => Work<string[]>;

/** Splits jobs so that no one statement is large. */
export function chunksOf<Job extends NewJob>(jobs: readonly Job[]): Job[][] {
  const chunks: Job[][] = [];
  let size = 0;
  for (const job of jobs) {
    const chunk = chunks.at(-1);
    if (chunk && chunk.length < CHUNK_JOBS && size < CHUNK_CHARACTERS) {
      chunk.push(job);
    } else {
      chunks.push([job]);
      size = 0;
    }
    size += job.input.text.length + (job.input.secrets?.length ?? 0);
  }
  return chunks;
}

export interface Added {
  /** For the jobs of the accepted calls, in order. */
  answers: Enqueued[];
  /** By the position of the call. Nothing is written for one that is refused. */
  refusals: (Refused | null)[];
}

/** Adds jobs within the current transaction, under the rules for unique keys. Throws `Refused` for a full queue. */
export function* addJobs(dialect: Dialect, jobs: readonly NewJob[], insert: Insert): Work<Enqueued[]> {
  return answerOf(yield* addCalls(dialect, [jobs], insert));
}

/** The answer to a call that was sent alone. */
export function answerOf({ answers, refusals: [refusal] }: Added): Enqueued[] {
  if (refusal) throw refusal;
  return answers;
}

/** The same for several calls, each accepted or refused by itself. Those for a limited queue must come by themselves. */
export function* addCalls(dialect: Dialect, calls: readonly (readonly NewJob[])[], insert: Insert): Work<Added> {
  const asked = calls.flat();
  if (!asked[0]?.admission) {
    return { answers: yield* applyPlan(planKeys(asked, yield* lockHolders(dialect, asked)), insert), refusals: [] };
  }
  const { queue, admission } = asked[0];
  // The queue before the keys: a caller's transaction that holds the queue may go on to any key.
  const names = [...new Set([...admission.names, ...asked.map((job) => job.name)])];
  const lock = yield* lockQueue(queue, { ...admission, names });
  const holders = yield* lockHolders(dialect, asked);
  const measure = yield* measureQueue(lock, asked.length);
  const refusals = refusalsOf(admission, measure, calls, holders);
  const plan = planKeys(calls.filter((_, index) => !refusals[index]).flat(), holders);
  const { jobs, toDrop, delayed } = place(admission, measure, plan.inserts, measure.now);
  const answers = yield* applyPlan({ ...plan, inserts: jobs }, insert);
  const dropped = yield* dropOldest({ ...lock, names: measure.names }, toDrop);
  yield* addOverflows([
    { queue, fate: "dropped", cause: "maxDepth", jobs: dropped },
    { queue, fate: "delayed", cause: "maxDepth", jobs: delayed.maxDepth },
    { queue, fate: "delayed", cause: "enqueueRate", jobs: delayed.enqueueRate },
  ]);
  const level = { depth: measure.depth + jobs.length - dropped, tokens: measure.tokens - jobs.length };
  yield* saveLevel(lock, measure, level);
  return { answers, refusals: refusals.map((refusal) => refusal && new Refused(queue, admission, refusal)) };
}

export function* applyPlan({ inserts, replacements, answers }: KeyPlan, insert: Insert): Work<Enqueued[]> {
  for (const chunk of chunksOf([...replacements].map(([id, job]) => ({ ...job, id })))) yield* replaceJobs(chunk);
  const inserted: string[][] = [];
  for (const chunk of chunksOf(inserts)) inserted.push(yield* insert(chunk));
  const ids = inserted.flat();
  const newest = [...replacements].flatMap(([id, job]) => newestOfKey(job, id));
  for (const [index, job] of inserts.entries()) if (job.replace) newest.push(...newestOfKey(job, ids[index] as string));
  yield* inChunks(newest, CHUNK_JOBS, supersedeOthers);
  return answers.map((answer) =>
    "id" in answer ? { id: answer.id, created: false } : { id: ids[answer.insert] as string, created: answer.created },
  );
}

function newestOfKey({ name, key }: NewJob, id: string): (NamedKey & { id: string })[] {
  return key === null ? [] : [{ name, key, id }];
}

export function* lockHolders(dialect: Dialect, jobs: readonly NewJob[]): Work<KeyHolder[]> {
  const keys = new Map<string, NamedKey>();
  const replacing = new Set<string>();
  for (const job of jobs) {
    if (job.key === null) continue;
    keys.set(keyOf(job), { name: job.name, key: job.key });
    if (job.replace) replacing.add(keyOf(job));
  }
  const found = yield* inChunks([...keys.values()], CHUNK_JOBS, function* (chunk) {
    yield* lockKeys(dialect, chunk);
    return yield* keyHolders(chunk);
  });
  const holders = found.flat();
  const editable = (holder: KeyHolder) => holder.stage === "unstarted" && replacing.has(keyOf(holder));
  const locked = yield* lockUnstarted(holders.filter(editable).map((holder) => holder.id));
  return holders.map((holder) =>
    editable(holder) && !locked.has(holder.id) ? { ...holder, stage: "started" } : holder,
  );
}

/**
 * When a row `j` is due after `n` has replaced it. A fixed time holds. A delay starts anew, but puts the job off no
 * further than ten delays from its first enqueue, or steady edits would keep it from ever running. With no delay, a job
 * that is due so keeps its place in the queue.
 */
const replacedRunAt = sql`coalesce(n.run_at, ${byDialect({ postgres: sql`least`, sqlite: sql`min` })}(
  jobwarden.now() + n.delay_ms,
  ${byDialect({ postgres: sql`greatest`, sqlite: sql`max` })}(j.run_at, j.created_at + ${literal(MOST_DELAYS)} * n.delay_ms)))`;

function* replaceJobs(jobs: readonly (NewJob & { id: string })[]): Work<void> {
  const ids = jobs.map((job) => job.id);
  yield* run(sql`
    update jobwarden.jobs as j set input = n.input, secrets = n.secrets, refs = n.refs, priority = n.priority,
      rank = n.priority, run_at = ${replacedRunAt}, keep_key_ms = n.keep_key_ms,
      group_key = n.group_key, trace = n.trace
    from ${replacementTable(jobs)} n where j.id = n.other_id ${joinHint(sql`j.id ${inIds(ids)}`)}`);
  yield* reindexRefs(jobs);
  yield* notifyDue(ids);
}

/** `other_id` is the stored job that each replaces. */
function replacementTable(jobs: readonly (NewJob & { id: string })[]): Sql {
  return tableOf(jobs, {
    other_id: ["bigint", (job) => job.id],
    uuid: ["text", (job) => job.uuid],
    name: ["text", (job) => job.name],
    queue: ["text", (job) => job.queue],
    priority: ["bigint", (job) => job.priority],
    run_at: ["bigint", (job) => job.runAt],
    delay_ms: ["bigint", (job) => job.delayMs],
    input: ["text", (job) => job.input.text],
    secrets: ["text", (job) => job.input.secrets],
    refs: ["text", (job) => job.refs && JSON.stringify(job.refs)],
    key: ["text", (job) => job.key],
    keep_key_ms: ["bigint", (job) => job.keepKeyMs],
    group_key: ["text", (job) => job.groupKey],
    trace: ["text", (job) => job.trace ?? null],
  });
}

/** The insert for a transaction of our own that needs no receipt. */
export function insertFor(dialect: Dialect): Insert {
  return dialect === "sqlite" ? insertIntoSqlite : (jobs) => insertIntoPostgres(jobs, { receipt: null, hint: true });
}
