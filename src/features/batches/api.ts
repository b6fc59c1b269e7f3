import { randomUUID } from "node:crypto";
import { formatDuration } from "../../base/duration.js";
import { BatchIncompleteError } from "../../base/errors.js";
import type { Logger } from "../../base/logger.js";
import { counted, sentence } from "../../base/phrases.js";
import { scrubAndCut } from "../../base/secrets/redact.js";
import type { Database, JobIntake } from "../../db/store.js";
import type { QueueIntake } from "../../engine/enqueue/backpressure/options.js";
import { messageText } from "../../engine/job/classify/error-text.js";
import { BatchFeed } from "./feed.js";
import type { BatchPlan } from "./plan.js";
import { type BatchOrder, chunkJobsOf, type EnqueuedBatch } from "./policy.js";
import { fillBatch } from "./queries.js";

const RENEW_AT_LEAST_MS = 10_000;

/** Fills a batch from outside any job. It shows that this process lives, so that a watchdog notices when it does not. */
export async function produceBatch(
  store: Database & JobIntake,
  logger: Logger,
  plan: BatchPlan,
  intake: QueueIntake | null,
): Promise<EnqueuedBatch> {
  const uuid = randomUUID();
  const send = (order: BatchOrder) => store.writeJobs(chunkJobsOf(order), () => fillBatch(store.dialect, order, null));
  const feed = await BatchFeed.open(plan, { uuid, intake, send });
  const batchId = feed.stored.id;
  // If these fail, the batch lapses, and the watchdog ends it.
  const tell = (order: BatchOrder) =>
    send(order).catch((error: unknown) => {
      logger.warn({ batchId }, `Could not ${order.kind} batch ${batchId}: ${reasonOf(error)}`);
    });

  let timer: NodeJS.Timeout | undefined;
  const stalled = new Promise<never>((_, reject) => {
    let renewing = false;
    const look = async () => {
      if (feed.sourceStalled) reject(new Error(`Its source gave nothing for ${formatDuration(plan.stallTimeoutMs)}.`));
      if (renewing) return;
      renewing = true;
      await tell({ kind: "renew", uuid });
      renewing = false;
    };
    timer = setInterval(look, Math.min(plan.timeoutMs / 4, Math.max(plan.stallTimeoutMs, 100), RENEW_AT_LEAST_MS));
    timer.unref();
  });

  try {
    const stored = await Promise.race([feed.run(), stalled]);
    if (feed.cancelled) throw new Error("Somebody cancelled it. The audit log says who and why.");
    return stored;
  } catch (cause) {
    const reason = reasonOf(cause);
    const { items } = (await tell({ kind: "abandon", uuid, reason })) ?? feed.stored;
    const message = `Batch ${batchId} of "${plan.name}" is incomplete after ${counted(items, "item")}. ${reason}`;
    throw new BatchIncompleteError(message, batchId, { cause });
  } finally {
    clearInterval(timer);
  }
}

function reasonOf(error: unknown): string {
  return sentence(scrubAndCut(messageText(error), 1000));
}
