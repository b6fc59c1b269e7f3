import { isDeepStrictEqual } from "node:util";
import { counted } from "../../base/phrases.js";
import { scrubAndCut } from "../../base/secrets/scrub.js";
import type { StoredValue } from "../../base/values/stored-value.js";
import { forUpdate, inIds, nothing, sql } from "../../db/sql.js";
import type { Database } from "../../db/store.js";
import { rows, run, type Work } from "../../db/work.js";
import { NO_KEY, unparkedRank } from "../claim/keys/parking.js";
import { wakeAllKeys } from "../claim/keys/queries.js";
import { keyLimitsOf } from "../claim/keys/turns.js";
import { guardStoredInput } from "../enqueue/prepare-job.js";
import { messageText } from "../job/classify/error-text.js";
import { readWorkersPolicies } from "../job/definitions.js";
import type { JobDefinition } from "../job/job-definition.js";
import { addsGuards } from "../job/job-policy.js";
import type { Refs } from "../job/new-job.js";
import { parseRefs, reindexRefs } from "../job/refs.js";
import type { Settings } from "../settings.js";
import { moveFormerJobs } from "./former-names.js";

const PAGE_JOBS = 200;
/** By then this process has published its definitions, and every worker has read them. */
const UNTIL_PUBLISHED_MS = 3_000;

/** The parts of a waiting job that its definition works out at enqueue. */
interface GuardedJob {
  id: string;
  input: StoredValue;
  refs: Refs;
  groupKey: string | null;
}

interface Change {
  before: GuardedJob;
  after: GuardedJob;
}

/**
 * Brings stored jobs into line with the definitions of a process that is starting. Jobs under a former name get the
 * present one. And where a definition has guards that no worker has published yet, its waiting jobs get them now, since
 * their producers could not know of them. Keys that wait are looked at again under a changed `perKey`.
 * This comes before publishing, so a start that fails halfway does it again.
 */
export async function adoptJobs(db: Database, settings: Settings): Promise<void> {
  await moveFormerJobs(db, settings);
  const handled = [...settings.jobs.values()].filter((job) => job.run);
  if (handled.length === 0) return;
  const published = await db.read(readWorkersPolicies);
  for (const job of handled) {
    const { policy } = job;
    const before = published.get(policy.name);
    if (addsGuards(policy, before)) {
      const onlyKeys = !addsGuards({ ...policy, perKey: null }, before);
      await guardWaitingJobs(db, settings, job, await db.read(() => readWaitingIds(policy.name, onlyKeys)));
    }
    if (keyLimitsOf(before) && !isDeepStrictEqual(keyLimitsOf(before), keyLimitsOf(policy))) {
      await db.write(() => wakeAllKeys(policy.name, UNTIL_PUBLISHED_MS));
    }
  }
}

async function guardWaitingJobs(
  db: Database,
  { keyring, logger }: Settings,
  job: JobDefinition,
  ids: readonly string[],
): Promise<void> {
  const { name } = job.policy;
  let failures = 0;
  let firstFailure = "";
  for (let start = 0; start < ids.length; start += PAGE_JOBS) {
    const changes: Change[] = [];
    for (const before of await db.read(() => readGuards(ids.slice(start, start + PAGE_JOBS)))) {
      try {
        const { input, refs, groupKey } = await guardStoredInput(job, before.input, keyring);
        const after = { ...before, input, refs: { ...refs, ...before.refs }, groupKey: before.groupKey || groupKey };
        const moreRefs = Object.keys(after.refs).length > Object.keys(before.refs).length;
        if (input !== before.input || moreRefs || after.groupKey !== before.groupKey) changes.push({ before, after });
      } catch (error) {
        // One bad input must not keep the worker from starting. If its schema refuses it, its attempt says so too.
        if (failures++ === 0) firstFailure = `Job ${before.id}: ${scrubAndCut(messageText(error), 500)}`;
      }
    }
    if (changes.length > 0) await db.write(() => writeGuards(changes));
  }
  if (failures === 0) return;
  const jobs = counted(failures, "waiting job");
  logger.warn(
    { jobName: name },
    `Could not apply the perKey, refs and secrets of "${name}" to ${jobs}. ${firstFailure}`,
  );
}

function* readWaitingIds(name: string, keyless: boolean): Work<string[]> {
  const only = keyless ? sql`and coalesce(j.group_key, ${NO_KEY}) = ${NO_KEY}` : nothing;
  const found = yield* rows<{ id: string }>(
    sql`select cast(j.id as text) as id from jobwarden.jobs j where j.name = ${name} and j.worker is null ${only} order by j.id`,
  );
  return found.map(({ id }) => id);
}

function* readGuards(ids: readonly string[], lock = false): Work<GuardedJob[]> {
  const found = yield* rows<StoredValue & { id: string; refs: string | null; groupKey: string | null }>(sql`
    select cast(j.id as text) as id, input as text, secrets, refs, group_key from jobwarden.jobs j
    where j.id ${inIds(ids)} and j.worker is null order by j.id ${lock ? forUpdate : nothing}`);
  return found.map(({ id, text, secrets, refs, groupKey }) => {
    return { id, input: { text, secrets }, refs: parseRefs(refs), groupKey };
  });
}

/** A job that has been claimed or replaced since it was read is left alone. */
function* writeGuards(changes: readonly Change[]): Work<void> {
  const ids = changes.map(({ before }) => before.id);
  const now = new Map((yield* readGuards(ids, true)).map(({ id, input }) => [id, input]));
  const jobs = changes.flatMap(({ before: { id, input }, after }) =>
    now.get(id)?.text === input.text && now.get(id)?.secrets === input.secrets ? [after] : [],
  );
  for (const { id, input, refs, groupKey } of jobs) {
    yield* run(sql`
      update jobwarden.jobs set input = ${input.text}, secrets = ${input.secrets}, group_key = ${groupKey},
        rank = ${unparkedRank(sql`rank`)},
        refs = ${Object.keys(refs).length > 0 ? JSON.stringify(refs) : null}
      where id = cast(${id} as bigint)`);
  }
  yield* reindexRefs(jobs);
}
