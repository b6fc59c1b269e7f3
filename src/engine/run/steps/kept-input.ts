import type { StoredValue } from "../../../base/values/stored-value.js";
import { sql } from "../../../db/sql.js";
import { rows, type Work } from "../../../db/work.js";
import type { Fence } from "../../claim/claim.js";

/** Stores what the schema made of a running job's input. Returns whether the attempt still held the job. Safe to repeat. */
export function* keepInput({ id, worker, claim }: Fence, input: StoredValue): Work<boolean> {
  const kept = yield* rows(sql`
    update jobwarden.jobs set secrets = ${input.secrets}
    where id = cast(${id} as bigint) and worker = ${worker} and claim = ${claim} returning 1 as kept`);
  return kept.length > 0;
}
