import { UsageError } from "../../base/errors.js";
import type { EnqueueBatch } from "../../engine/job/batch-types.js";
import { askerFor, type HandlerView, type Requests } from "../../engine/run/link.js";
import { derivedKey } from "../../engine/run/running-handler.js";
import { BatchFeed } from "./feed.js";
import { planBatch, sendBatch } from "./plan.js";
import { type BatchOrder, chunkJobsOf } from "./policy.js";
import { fillBatch } from "./queries.js";

/** The worker's half of `ctx.enqueueBatch`. */
export const requests = {
  fillBatch: (host, order: BatchOrder) =>
    host.writeJobs(chunkJobsOf(order), () => fillBatch(host.services.db.dialect, order, host.attempt.id)),
} satisfies Requests;

/** `ctx.enqueueBatch`. A job's batch is known by its step, job name and refs, so that a retry takes it up where it stopped. */
export function contextCalls(handler: HandlerView): { enqueueBatch: EnqueueBatch } {
  const { task, link } = handler;
  const ask = askerFor<typeof requests>(link);
  const asked = new Set<string>();

  async function enqueueBatch(job: unknown, source: unknown, options: unknown) {
    const plan = await planBatch(handler, job, source, options);
    const uuid = derivedKey(task.uuid, handler.callingStep() ?? "", plan.name, JSON.stringify(plan.refs));
    if (asked.has(uuid)) {
      throw new UsageError(
        `This job has enqueued a batch of "${plan.name}" already, and a retry could not tell the two apart. ` +
          "Give each its own ctx.step or its own refs.",
      );
    }
    asked.add(uuid);
    const outlet = {
      uuid,
      send: (order: BatchOrder) => ask("fillBatch", order),
      skipped: () => link.moved(null, null),
    };
    try {
      return await sendBatch(handler, plan, async (traced, admission) => {
        const feed = await BatchFeed.open(traced, { ...outlet, admission });
        return feed.run();
      });
    } catch (error) {
      asked.delete(uuid);
      throw error;
    }
  }

  return {
    enqueueBatch: (job: unknown, source: unknown, options?: object) =>
      handler.track("ctx.enqueueBatch", () => enqueueBatch(job, source, options)),
  };
}
