import { inIds, sql } from "../../db/sql.js";
import { rows, run } from "../../db/work.js";
import { ERASED, hasRefs, parseRefs } from "../../engine/job/refs.js";
import type { ErasureHooks } from "../erasure.js";
import { cancelBatches } from "./queries.js";

export const batchErasure: ErasureHooks = {
  *endBatches({ refs, dryRun }) {
    const cancelled = yield* cancelBatches({ name: null, refs }, { dryRun });
    const batches = yield* rows<{ id: string; refs: string }>(
      sql`select cast(id as text) as id, refs from jobwarden.batches where refs is not null`,
    );
    const ids = batches.filter((batch) => hasRefs(parseRefs(batch.refs), refs)).map(({ id }) => id);
    if (!dryRun) {
      yield* run(sql`
        update jobwarden.batches set refs = null, follow_up = null, reason = case when reason is not null then ${ERASED} end
        where id ${inIds(ids)}`);
    }
    return [...cancelled, ...ids];
  },

  *otherErrors(name, refs) {
    const batches = yield* rows<{ reason: string; refs: string | null }>(
      sql`select reason, refs from jobwarden.batches where name = ${name} and reason is not null`,
    );
    return batches.filter((batch) => !hasRefs(parseRefs(batch.refs), refs)).map(({ reason }) => reason);
  },
};
