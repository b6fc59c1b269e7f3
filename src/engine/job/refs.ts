import { inIds, sql, tableOf } from "../../db/sql.js";
import { run, type Work } from "../../db/work.js";
import type { Refs } from "./new-job.js";
import { withoutSecrets } from "./shown-refs.js";

interface JobRefs {
  id: string;
  refs: Refs | null;
}

/** Makes the jobs searchable by their refs. */
export function* indexRefs(jobs: readonly JobRefs[]): Work<void> {
  const pairs = jobs.flatMap(({ id, refs }) => Object.entries(refs ?? {}).map(([key, value]) => ({ id, key, value })));
  if (pairs.length === 0) return;
  const table = tableOf(pairs, {
    job_id: ["bigint", (pair) => pair.id],
    key: ["text", (pair) => pair.key],
    value: ["text", (pair) => pair.value],
  });
  yield* run(sql`insert into jobwarden.refs (job_id, key, value) select * from ${table} r`);
}

export function* reindexRefs(jobs: readonly JobRefs[]): Work<void> {
  yield* run(sql`delete from jobwarden.refs where job_id ${inIds(jobs.map((job) => job.id))}`);
  yield* indexRefs(jobs);
}

export function parseRefs(text: string | null): Refs {
  return text === null ? {} : (JSON.parse(text) as Refs);
}

/** For people to see. A search still matches the stored value. */
export function shownRefs(text: string | null): Refs {
  return withoutSecrets(parseRefs(text));
}
