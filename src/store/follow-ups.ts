import type { BatchOrder, StoredBatch } from "../core/batch.js";
import type { Fence } from "../core/claim.js";
import type { Enqueued, NewJob } from "../core/new-job.js";
import { fillBatch } from "./batches.js";
import { addJobs } from "./enqueue.js";
import { insertFor } from "./inserts.js";
import { lockFences } from "./journal.js";
import { type Dialect, inTexts, sql, tableOf } from "./sql.js";
import { inChunks, rows, run, type Work } from "./work.js";

const CHUNK = 5_000;

export interface FollowUp {
  /** The same when a later attempt of the parent asks for the same job again. */
  fingerprint: string;
  job: NewJob;
}

/** Enqueues those that the parent has not enqueued before. Null if the attempt no longer holds its job. */
export function* addFollowUps(
  dialect: Dialect,
  parent: Fence,
  followUps: readonly FollowUp[],
): Work<Enqueued[] | null> {
  if (!(yield* moveParent(parent))) return null;
  const earlier = yield* inChunks(followUps, CHUNK, (chunk) =>
    rows<{ name: string; value: string }>(sql`
      select name, value from jobwarden.journal
      where job_id = ${parent.id} and kind = 'follow-up' and name ${inTexts(chunk.map((each) => each.fingerprint))}`),
  );
  const answers = new Map(earlier.flat().map(({ name, value }) => [name, { id: value, created: false }]));
  const fresh = followUps.filter((each) => !answers.has(each.fingerprint));
  const added = yield* addJobs(
    dialect,
    fresh.map((each) => each.job),
    insertFor(dialect),
  );
  for (const [index, { fingerprint }] of fresh.entries()) answers.set(fingerprint, added[index] as Enqueued);
  yield* inChunks(fresh, CHUNK, (chunk) => {
    const table = tableOf(chunk, {
      name: ["text", (each) => each.fingerprint],
      value: ["text", (each) => answers.get(each.fingerprint)?.id ?? null],
    });
    return run(sql`
      insert into jobwarden.journal (job_id, kind, name, value, started_at)
      select ${parent.id}, 'follow-up', name, value, jobwarden.now() from ${table} f`);
  });
  return followUps.map((each) => answers.get(each.fingerprint) as Enqueued);
}

/** Null if the attempt no longer holds its job. */
export function* fillOwnBatch(dialect: Dialect, parent: Fence, order: BatchOrder): Work<StoredBatch | null> {
  return (yield* moveParent(parent)) ? yield* fillBatch(dialect, order, parent.id) : null;
}

/** Enqueueing is a sign of life. False if the attempt no longer holds its job. */
function* moveParent(parent: Fence): Work<boolean> {
  const holds = yield* lockFences([parent]);
  if (!holds(parent)) return false;
  yield* run(sql`update jobwarden.jobs set moved_at = jobwarden.now() where id = ${parent.id}`);
  return true;
}
