import { randomUUID } from "node:crypto";
import { formatDuration } from "../../base/duration.js";
import { BatchIncompleteError, UsageError } from "../../base/errors.js";
import type { Logger } from "../../base/logger.js";
import { counted, sentence } from "../../base/phrases.js";
import { scrubAndCut } from "../../base/secrets/scrub.js";
import type { Database } from "../../db/store.js";
import type { QueueAdmission } from "../../engine/enqueue/backpressure/options.js";
import { messageText } from "../../engine/job/classify/error-text.js";
import { parseRefs } from "../../engine/job/refs.js";
import { admissionOf, derivedKey, jobToEnqueue, type RunningHandler } from "../../engine/run/running-handler.js";
import type { EnqueueStore } from "../../engine/store.js";
import { BatchFeed } from "./feed.js";
import { type BatchPlan, planBatch, sendBatch } from "./plan.js";
import { type BatchOrder, chunkJobsOf, type EnqueuedBatch } from "./policy.js";
import { fillBatch } from "./queries.js";

const RENEW_AT_LEAST_MS = 10_000;

/** Fills a batch from outside any job. It shows that this process lives, so that a watchdog notices when it does not. */
export async function produceBatch(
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

/** A job's batch is known by its step, job name and refs, so that a retry takes it up where it stopped. */
export class Batches {
  readonly #handler: RunningHandler;
  readonly #asked = new Set<string>();

  constructor(handler: RunningHandler) {
    this.#handler = handler;
  }

  readonly enqueueBatch = async (job: unknown, source: unknown, options?: object): Promise<EnqueuedBatch> => {
    const { settings, task, link, vault } = this.#handler;
    const inherited = task.refs === null ? null : parseRefs(task.refs);
    const find = (each: unknown) => jobToEnqueue(this.#handler, each);
    const plan = await planBatch({ settings, find, inherited }, job, source, options);
    const uuid = derivedKey(task.uuid, this.#handler.callingStep() ?? "", plan.name, JSON.stringify(plan.refs));
    if (this.#asked.has(uuid)) {
      throw new UsageError(
        `This job has enqueued a batch of "${plan.name}" already, and a retry could not tell the two apart. ` +
          "Give each its own ctx.step or its own refs.",
      );
    }
    this.#asked.add(uuid);
    try {
      const admission = await admissionOf(this.#handler, plan.queue);
      const produce = async (traced: BatchPlan) => {
        const feed = await BatchFeed.open(traced, {
          uuid,
          admission,
          send: (order) => link.fillBatch(order),
          skipped: () => link.moved(null, null),
        });
        return feed.run();
      };
      return await sendBatch(settings, plan, produce, vault.secretValues);
    } catch (error) {
      this.#asked.delete(uuid);
      throw error;
    }
  };
}
