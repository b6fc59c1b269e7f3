import { UsageError } from "../../base/errors.js";
import { type Dialect, forUpdate, sql, tableOf } from "../../db/sql.js";
import { first, inChunks, rows, run, type Work } from "../../db/work.js";
import { addJobs } from "../enqueue/queries.js";
import type { NewJob } from "../job/new-job.js";
import { markAwaited } from "./awaited.js";
import { endChildren } from "./children.js";
import { refuseHeldKeys } from "./held-keys.js";
import { insertWait } from "./queries.js";
import { MAX_DEPTH } from "./wait.js";

const CHUNK = 5_000;

/** For a row `c` of `children`: its end leaves the parent with no result to go on with. */
const breaksWait = sql`(c.settled = 0 and c.state in ('dismissed', 'cancelled'))`;

/** Makes a child for each of the jobs that has none yet, and the wait for all of them. The parent must be locked. */
export function* callChildren(
  dialect: Dialect,
  parentId: string,
  step: string,
  { jobs, settled }: { jobs: readonly NewJob[]; settled: boolean },
): Work<void> {
  const own = yield* first<{ depth: number }>(sql`select depth from jobwarden.children where job_id = ${parentId}`);
  const depth = (own?.depth ?? 0) + 1;
  if (depth > MAX_DEPTH) {
    throw new UsageError(
      `"${step}" would call a job ${depth} levels below the first, and the limit is ${MAX_DEPTH}. ` +
        "Look for a job that calls itself without end. For a long chain, use a loop or ctx.enqueue.",
    );
  }
  const ofStep = sql`c.parent_id = ${parentId} and c.step = ${step}`;
  yield* run(sql`delete from jobwarden.children as c where ${ofStep} and ${breaksWait}`);
  // Locked, so that none ends between this count and the wait that it would count toward.
  const earlier = yield* rows<{ position: number; state: string | null }>(sql`
    select position, state from jobwarden.children c where ${ofStep} order by c.job_id ${forUpdate}`);
  const called = new Set(earlier.map(({ position }) => position));
  const missing = jobs.flatMap((job, position) => (called.has(position) ? [] : { job, position }));
  const fresh = missing.map(({ job }) => job);
  yield* refuseHeldKeys(parentId, step, fresh);
  const added = yield* addJobs(dialect, fresh);
  const links = missing.map(({ position }, index) => ({ position, id: added[index]?.id ?? "" }));
  yield* inChunks(links, CHUNK, function* (chunk) {
    const table = tableOf(chunk, {
      job_id: ["bigint", (link) => link.id],
      position: ["bigint", (link) => link.position],
    });
    yield* run(sql`
      insert into jobwarden.children (job_id, position, parent_id, step, depth, settled)
      select job_id, position, ${parentId}, ${step}, ${depth}, ${Number(settled)} from ${table} n`);
    yield* markAwaited(chunk.map(({ id }) => id));
  });
  const pending = links.length + earlier.filter(({ state }) => state === null).length;
  yield* insertWait(parentId, step, { kind: "jobs", pending, total: links.length + earlier.length });
  if (!missing.some(({ job }) => job.admission)) return;
  // A full queue can drop a job as it comes. That one needs its mark too, for when it is requeued.
  yield* inChunks(links, CHUNK, function* (chunk) {
    const ids = chunk.map(({ id }) => id);
    yield* markAwaited(ids, sql`jobwarden.finished`);
    yield* endChildren(ids);
  });
}
