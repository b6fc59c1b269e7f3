import type { Logger } from "../../base/logger.js";
import { counted } from "../../base/phrases.js";
import type { Database } from "../../db/store.js";
import type { Task } from "../../engine/task.js";
import { abandonBatches, anyBatchToEnd, finishBatches } from "./queries.js";

const AT_ONCE = 50;

/** Ends batches, so that a chunk's success costs no more than any other job's. */
export function batchTask(db: Database, logger: Logger): Task {
  return {
    stage: "feed",
    name: "end batches",
    precondition: anyBatchToEnd,
    async runOnce() {
      const { abandoned, finished, held } = await db.write(function* () {
        return { abandoned: yield* abandonBatches(AT_ONCE), ...(yield* finishBatches(db.dialect, AT_ONCE)) };
      });
      for (const { id, name, reason } of abandoned) {
        logger.warn({ batchId: id, jobName: name }, `Batch ${id} of ${name} is incomplete. ${reason}`);
      }
      for (const { id, name, chunks } of finished) {
        const outcome = `${counted(chunks.total, "chunk")}, of which ${chunks.failed.toLocaleString("en")} failed`;
        logger.info({ batchId: id, jobName: name }, `Batch ${id} of ${name} has finished: ${outcome}.`);
      }
      for (const { id, name } of held) {
        const until = "until each dead chunk has succeeded or been dismissed";
        logger.warn({ batchId: id, jobName: name }, `The follow-up of batch ${id} of ${name} waits ${until}.`);
      }
      return Math.max(abandoned.length, finished.length + held.length) === AT_ONCE ? 0 : Number.POSITIVE_INFINITY;
    },
  };
}
