import { forUpdate, sql } from "./sql.js";
import { run, type Work } from "./work.js";

/** Makes other changes of limits wait, so that what is read next is still true when it is replaced. */
export function lockLimits(): Work<void> {
  return run(sql`select revision from jobwarden.limits_revision ${forUpdate}`);
}
