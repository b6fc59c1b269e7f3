import { sql } from "../../../db/sql.js";

/**
 * True for a waiting row `j` of `jobs` that a full queue may drop: one that has never started and belongs to no batch.
 * A schedule's job is journaled from the start, and so is one that has been dropped and requeued.
 */
export const mayBeDropped = sql`(j.started_at is null and j.batch_id is null and j.journaled = 0)`;
