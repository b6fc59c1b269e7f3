import type { Fence } from "../core/claim.js";
import type { Enqueued, NewJob } from "../core/new-job.js";
import { addJobs } from "./enqueue.js";
import { lockFences } from "./journal.js";
import { insertJobs as insertIntoPostgres } from "./postgres/insert.js";
import { type Dialect, inTexts, sql, tableOf } from "./sql.js";
import { insertJobs as insertIntoSqlite } from "./sqlite/insert.js";
import { inChunks, rows, run, type Work } from "./work.js";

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
  const holds = yield* lockFences([parent]);
  if (!holds(parent)) return null;
  yield* run(sql`update jobwarden.jobs set moved_at = jobwarden.now() where id = ${parent.id}`);
  return (yield* inChunks(followUps, 5_000, (chunk) => addChunk(dialect, parent.id, chunk))).flat();
}

function* addChunk(dialect: Dialect, parentId: string, followUps: readonly FollowUp[]): Work<Enqueued[]> {
  const earlier = yield* rows<{ name: string; value: string }>(sql`
    select name, value from jobwarden.journal
    where job_id = ${parentId} and kind = 'follow-up' and name ${inTexts(followUps.map((each) => each.fingerprint))}`);
  const answers = new Map(earlier.map(({ name, value }) => [name, { id: value, created: false }]));
  const fresh = followUps.filter((each) => !answers.has(each.fingerprint));
  const added = yield* addJobs(
    dialect,
    fresh.map((each) => each.job),
    dialect === "sqlite" ? insertIntoSqlite : (jobs) => insertIntoPostgres(jobs, { receipt: null, hint: true }),
  );
  for (const [index, { fingerprint }] of fresh.entries()) answers.set(fingerprint, added[index] as Enqueued);
  const table = tableOf(fresh, {
    name: ["text", (each) => each.fingerprint],
    value: ["text", (each) => answers.get(each.fingerprint)?.id ?? null],
  });
  yield* run(sql`
    insert into jobwarden.journal (job_id, kind, name, value, started_at)
    select ${parentId}, 'follow-up', name, value, jobwarden.now() from ${table} f`);
  return followUps.map((each) => answers.get(each.fingerprint) as Enqueued);
}
