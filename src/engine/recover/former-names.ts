import { HOUR } from "../../base/duration.js";
import { counted } from "../../base/phrases.js";
import { notifyDue } from "../../db/notifications.js";
import { inIds, join, type Sql, skipLocked, sql } from "../../db/sql.js";
import type { Database } from "../../db/store.js";
import { rows, run, type Work } from "../../db/work.js";
import { renameKeyHolds } from "../claim/keys/holds.js";
import { unparkedRank } from "../claim/keys/parking.js";
import type { Limit } from "../claim/limits/limits.js";
import { isByHand } from "../claim/limits/limits.js";
import { clearLimit, lockLimits, readLimits, setLimit } from "../claim/limits/queries.js";
import type { Settings } from "../settings.js";
import { withOnDeadJobs } from "../settle/on-dead-jobs.js";
import type { Task } from "../task.js";

const PAGE_JOBS = 1_000;

/** A job type's present name, and one that it had. */
interface Renaming {
  name: string;
  former: string;
}

/** Only a process with the handler moves jobs. Another may be deployed before any worker knows the new name. */
function renamingsOf(settings: Settings): Renaming[] {
  const jobs = withOnDeadJobs([...settings.jobs.values()].filter((job) => job.run));
  return jobs.flatMap(({ policy: { name, formerly = [] } }) => formerly.map((former) => ({ name, former })));
}

/** Gives the jobs that are stored under a former name their present one, so that nothing else need know of both. */
export async function moveFormerJobs(db: Database, settings: Settings): Promise<void> {
  for (const renaming of renamingsOf(settings)) {
    await db.write(() => renameLimits(renaming));
    await db.write(() => renameKeyHolds(renaming.former, renaming.name));
    const page = () => db.write(() => renameJobs(renaming));
    let moved = 0;
    for (let count = await page(); count > 0; count = await page()) moved += count;
    if (moved === 0) continue;
    const { name, former } = renaming;
    settings.logger.info(
      { jobName: name },
      `Moved ${counted(moved, "job")} from the former name "${former}" to "${name}".`,
    );
  }
}

/** For what an old producer, a stored schedule or an old worker's retry puts under a former name later on. */
export function formerNameTasks(db: Database, settings: Settings): Task[] {
  const conditions = renamingsOf(settings).map(hasFormerName);
  if (conditions.length === 0) return [];
  const runOnce = () => moveFormerJobs(db, settings).then(() => HOUR);
  const precondition = sql`(${join(conditions, " or ")})`;
  return [{ stage: "feed", name: "move jobs from their former names", precondition, runOnce }];
}

/**
 * For a row `j` of `jobs`. A key is unique within a name, so a job whose key is taken under the new name moves once that
 * one has ended. A successor, which shares its key with the job before it, may move to where that job is.
 */
function movable({ name, former }: Renaming): Sql {
  return sql`j.name = ${former} and j.worker is null and (j.key is null or (
    select 1 from jobwarden.jobs n where n.name = ${name} and n.key = j.key
      and (n.id <> coalesce(j.after_id, 0) and coalesce(n.after_id, 0) <> j.id
        or coalesce(n.after_id, 0) = coalesce(j.after_id, 0)) limit 1) is null)`;
}

/** Holds when something is stored under the former name that can move. */
function hasFormerName(renaming: Renaming): Sql {
  return sql`((select 1 from jobwarden.jobs j where ${movable(renaming)} limit 1) is not null
    or (select 1 from jobwarden.key_holds h where h.name = ${renaming.former} limit 1) is not null
    or (select 1 from jobwarden.finished f where f.name = ${renaming.former} limit 1) is not null)`;
}

/** Moves a page of waiting jobs and one of finished jobs, with their attempts. Returns how many it moved. */
function* renameJobs(renaming: Renaming): Work<number> {
  const { name, former } = renaming;
  const waiting = yield* idsOf(sql`jobwarden.jobs j where ${movable(renaming)}`);
  const finished = yield* idsOf(sql`jobwarden.finished j where j.name = ${former}`);
  const moved = [...waiting, ...finished];
  if (moved.length === 0) return 0;
  yield* run(
    sql`update jobwarden.jobs set name = ${name}, rank = ${unparkedRank(sql`rank`)} where id ${inIds(waiting)}`,
  );
  yield* run(sql`update jobwarden.finished set name = ${name} where id ${inIds(finished)}`);
  yield* run(sql`update jobwarden.attempts set name = ${name} where job_id ${inIds(moved)}`);
  yield* notifyDue(waiting);
  return moved.length;
}

/** A job that a person has paused or limited must not start to run because it was renamed. Its own limits come first. */
function* renameLimits({ name, former }: Renaming): Work<void> {
  const ofJob = (limits: Limit[], job: string) =>
    limits.filter((each) => each.kind === "job" && each.name === job && isByHand(each));
  if (ofJob(yield* readLimits(), former).length === 0) return;
  yield* lockLimits();
  const limits = yield* readLimits();
  for (const limit of ofJob(limits, former)) {
    if (!ofJob(limits, name).some(({ source }) => source === limit.source)) yield* setLimit({ ...limit, name });
    yield* clearLimit(limit, limit.source);
  }
}

function* idsOf(source: Sql): Work<string[]> {
  const found = yield* rows<{ id: string }>(
    sql`select cast(j.id as text) as id from ${source} limit ${PAGE_JOBS} ${skipLocked}`,
  );
  return found.map(({ id }) => id);
}
