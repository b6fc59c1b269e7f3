import type { StoredValue } from "../../base/values/stored-value.js";
import { forUpdate, inIds, sql } from "../../db/sql.js";
import { rows, run, type Work } from "../../db/work.js";
import type { Refs } from "../job/new-job.js";
import { parseRefs, reindexRefs } from "../job/refs.js";

/** The parts of a waiting job that its definition works out at enqueue. */
export interface GuardedJob {
  id: string;
  input: StoredValue;
  refs: Refs;
  groupKey: string | null;
}

export function* readWaitingIds(name: string): Work<string[]> {
  const found = yield* rows<{ id: string }>(
    sql`select cast(j.id as text) as id from jobwarden.jobs j where j.name = ${name} and j.worker is null order by j.id`,
  );
  return found.map(({ id }) => id);
}

export function* readGuards(ids: readonly string[], lock = false): Work<GuardedJob[]> {
  const found = yield* rows<StoredValue & { id: string; refs: string | null; groupKey: string | null }>(sql`
    select cast(j.id as text) as id, input as text, secrets, refs, group_key from jobwarden.jobs j
    where j.id ${inIds(ids)} and j.worker is null order by j.id ${lock ? forUpdate : sql``}`);
  return found.map(({ id, text, secrets, refs, groupKey }) => {
    return { id, input: { text, secrets }, refs: parseRefs(refs), groupKey };
  });
}

/** A job that has been claimed or replaced since it was read is left alone. */
export function* writeGuards(changes: readonly { before: GuardedJob; after: GuardedJob }[]): Work<void> {
  const ids = changes.map(({ before }) => before.id);
  const now = new Map((yield* readGuards(ids, true)).map(({ id, input }) => [id, input]));
  const jobs = changes.flatMap(({ before: { id, input }, after }) =>
    now.get(id)?.text === input.text && now.get(id)?.secrets === input.secrets ? [after] : [],
  );
  for (const { id, input, refs, groupKey } of jobs) {
    yield* run(sql`
      update jobwarden.jobs set input = ${input.text}, secrets = ${input.secrets}, group_key = ${groupKey},
        refs = ${Object.keys(refs).length > 0 ? JSON.stringify(refs) : null}
      where id = cast(${id} as bigint)`);
  }
  yield* reindexRefs(jobs);
}
