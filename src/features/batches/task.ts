import type { Logger } from "../../base/logger.js";
import { counted } from "../../base/phrases.js";
import type { Dialect } from "../../db/sql.js";
import type { Database } from "../../db/store.js";
import type { Work } from "../../db/work.js";
import type { BatchView } from "../../engine/job/batch-types.js";
import type { Task } from "../../engine/task.js";
import { abandonBatches, anyBatchToEnd, finishBatches, lockBatchesOf } from "./queries/end.js";

const AT_ONCE = 50;

/** Ends the batches that have no follow-up to hurry for, or whose last chunk has not ended by a success. */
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
      logEnds(logger, { finished, held });
      return Math.max(abandoned.length, finished.length + held.length) === AT_ONCE ? 0 : Number.POSITIVE_INFINITY;
    },
  };
}

/** The last chunk's success starts the follow-up in its own transaction. */
export function* endBatchesOf(jobIds: readonly string[], dialect: Dialect): Work<(logger: Logger) => void> {
  const ends = (yield* lockBatchesOf(jobIds)) ? yield* finishBatches(dialect, AT_ONCE) : { finished: [], held: [] };
  return (logger) => logEnds(logger, ends);
}

function logEnds(logger: Logger, { finished, held }: Record<"finished" | "held", BatchView[]>): void {
  for (const { id, name, chunks } of finished) {
    const outcome = `${counted(chunks.total, "chunk")}, of which ${chunks.failed.toLocaleString("en")} failed`;
    logger.info({ batchId: id, jobName: name }, `Batch ${id} of ${name} has finished: ${outcome}.`);
  }
  for (const { id, name } of held) {
    const until = "until each dead chunk has succeeded or been dismissed";
    logger.warn({ batchId: id, jobName: name }, `The follow-up of batch ${id} of ${name} waits ${until}.`);
  }
}
