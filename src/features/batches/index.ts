import { sql } from "../../db/sql.js";
import type { Feature } from "../feature.js";
import { batchSweep, keepBatchCounts } from "./prune.js";
import { holdsFollowUp } from "./queries.js";
import { batchIncomplete } from "./rule.js";
import { batchTask } from "./task.js";
/** Splits a large source into chunk jobs, and starts a follow-up when they have ended. */
export const batches: Feature = {
  rules: [batchIncomplete],
  keepsJob: sql`f.state = 'dead' and ${holdsFollowUp(sql`f.batch_id`)}`,
  onPrune: keepBatchCounts,
  sweeps: [batchSweep],
  start: (db, { logger }) => ({ tasks: [batchTask(db, logger)] }),
};
