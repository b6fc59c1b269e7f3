import { slices } from "../../../admin/actions/change.js";
import { inIds, inTexts, sql } from "../../../db/sql.js";
import { run, type Work } from "../../../db/work.js";
import type { Refs } from "../../../engine/job/new-job.js";
import type { Traces } from "../../erasure.js";
import { keyHasNoJob } from "./queries.js";

// The customer's jobs have ended by now. So a key that still has a job is somebody else's too, and its holds stay.

const tables = [sql`jobwarden.key_holds`, sql`jobwarden.past_key_holds`];

export function* eraseKeysOfJobs({ jobIds }: Traces): Work<void> {
  for (const ids of slices([...jobIds])) {
    const theirs = sql`(name, key) in (select name, group_key from jobwarden.finished where id ${inIds(ids)})`;
    for (const table of tables) yield* run(sql`delete from ${table} as t where ${theirs} and ${keyHasNoJob}`);
  }
}

/** For keys whose jobs have been pruned. A pause stays, since an equal text does not prove that the key is theirs. */
export function* eraseKeysLike(refs: Refs): Work<void> {
  const alike = sql`key ${inTexts(Object.values(refs))} and ${keyHasNoJob}`;
  yield* run(sql`delete from jobwarden.key_holds as t where ${alike} and source <> 'pause'`);
  yield* run(sql`delete from jobwarden.past_key_holds as t where ${alike}`);
}
