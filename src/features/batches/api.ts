import { randomUUID } from "node:crypto";
import { countLimit } from "../../admin/actions/selection.js";
import { formatDuration } from "../../base/duration.js";
import { BatchIncompleteError } from "../../base/errors.js";
import { readAfter, toId } from "../../base/ids.js";
import type { Logger } from "../../base/logger.js";
import { choice, integer, orElse, orNull, type Readers, readAll, readName } from "../../base/options.js";
import { counted, sentence } from "../../base/phrases.js";
import { scrubAndCut } from "../../base/secrets/scrub.js";
import type { Database } from "../../db/store.js";
import type { QueueAdmission } from "../../engine/enqueue/backpressure/options.js";
import { asCalled, type BatchCall, type Client, producerFor } from "../../engine/enqueue/client.js";
import type { EnqueuedBatch } from "../../engine/job/batch-types.js";
import { batchStates, type ListBatchesOptions } from "../../engine/job/batch-types.js";
import { messageText } from "../../engine/job/classify/error-text.js";
import type { Settings } from "../../engine/settings.js";
import type { EnqueueStore } from "../../engine/store.js";
import { BatchFeed } from "./feed.js";
import { type BatchPlan, planBatch, sendBatch } from "./plan.js";
import { type BatchOrder, chunkJobsOf } from "./policy.js";
import { fillBatch } from "./queries/fill.js";
import { countBatches, readBatch, readBatches } from "./queries/read.js";

const RENEW_AT_LEAST_MS = 10_000;

const filterReaders = { name: orNull(readName), state: orNull(choice(batchStates)) };

const listReaders = {
  ...filterReaders,
  after: (value) => readAfter(value, "listBatches"),
  limit: orElse(100, integer(1, 100_000)),
} satisfies Readers<ListBatchesOptions>;

export function createBatchCalls(store: Database & EnqueueStore, settings: Settings): Pick<Client, BatchCall> {
  const application = producerFor(store, settings);
  return {
    async enqueueBatch(job: unknown, source: unknown, options?: object) {
      const producer = asCalled(application, settings);
      const plan = await planBatch(producer, job, source, options);
      return sendBatch(producer, plan, (traced, admission) => produceBatch(store, settings.logger, traced, admission));
    },
    async getBatch(given) {
      const id = toId(given);
      return id === null ? null : store.read(() => readBatch(id));
    },
    async listBatches(filter) {
      const checked = readAll(filter, "listBatches", listReaders);
      return await store.read(() => readBatches(checked));
    },
    async countBatches(filter) {
      const checked = readAll(filter, "countBatches", { ...filterReaders, limit: countLimit });
      return await store.read(() => countBatches(checked));
    },
  };
}

/** Fills a batch from outside any job. It shows that this process lives, so that a watchdog notices when it does not. */
async function produceBatch(
  store: Database & EnqueueStore,
  logger: Logger,
  plan: BatchPlan,
  admission: QueueAdmission | null,
): Promise<EnqueuedBatch> {
  const uuid = randomUUID();
  const send = (order: BatchOrder) => store.writeJobs(chunkJobsOf(order), () => fillBatch(store.dialect, order, null));
  const feed = await BatchFeed.open(plan, { uuid, admission, send });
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
