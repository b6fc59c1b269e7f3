import { listSome } from "../../base/phrases.js";
import { sql } from "../../db/sql.js";
import type { Feature } from "../feature.js";
import { contextCalls, requests } from "./context.js";
import { cancelBatches } from "./queries/cancel.js";
import { holdsFollowUp, readFollowUpNote } from "./queries/follow-ups.js";
import { batchErasure, batchSweep, keepBatchCounts } from "./retention.js";
import { batchIncomplete } from "./rule.js";
import { batchTask, endBatchesOf } from "./task.js";
/** Splits a large source into chunk jobs, and starts a follow-up when they have ended. */
export const batches: Feature = {
  contextCalls,
  requests,
  rules: [batchIncomplete],
  erasure: batchErasure,
  keepsJob: sql`f.state = 'dead' and ${holdsFollowUp(sql`f.batch_id`)}`,
  onAwaitedSuccess: endBatchesOf,
  onPrune: keepBatchCounts,
  sweeps: [batchSweep],
  noteOnDeadLetters: readFollowUpNote,
  *beforeCancelByRefs(selection) {
    const ids = yield* cancelBatches(selection, { dryRun: false });
    if (ids.length === 0) return null;
    return { count: ids.length, detail: `${ids.length === 1 ? "batch" : "batches"} ${listSome(ids)}` };
  },
  start: (db, { logger }) => ({ tasks: [batchTask(db, logger)] }),
};
