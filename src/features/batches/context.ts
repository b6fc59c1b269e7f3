import { UsageError } from "../../base/errors.js";
import type { EnqueueBatch } from "../../engine/job/batch-types.js";
import { askerFor, type BatchHistory, type HandlerView, type Requests } from "../../engine/run/link.js";
import { derivedKey } from "../../engine/run/running-handler.js";
import { BatchFeed } from "./feed.js";
import { type BatchPlan, planBatch, sendBatch } from "./plan.js";
import { type BatchOrder, chunkJobsOf } from "./policy.js";
import { fillBatch, findBatch, readLastInput } from "./queries/fill.js";

/** The worker's half of `ctx.enqueueBatch`. */
export const requests = {
  fillBatch: (host, order: BatchOrder) =>
    host.writeJobs(chunkJobsOf(order), () => fillBatch(host.services.db.dialect, order, host.attempt.id)),
  findBatch: (host, uuids: string[]) => host.retry(() => host.services.db.read(() => findBatch(uuids))),
  lastInputOfBatch: (host, id: string) => host.retry(() => host.services.db.read(() => readLastInput(id))),
} satisfies Requests;

/** `ctx.enqueueBatch`. A job's batch is known by its step, job name and own refs, so that a retry takes it up where it stopped. */
export function contextCalls(handler: HandlerView, history: BatchHistory): { enqueueBatch: EnqueueBatch } {
  const { task, link } = handler;
  const ask = askerFor<typeof requests>(link);
  const asked = new Set<string>();

  /** A batch that is stored under a former name, or by format 1 with its inherited refs, keeps its uuid. */
  async function uuidOf({ name, formerly, ownRefs, refs }: BatchPlan, step: string | undefined): Promise<string> {
    const keyOf = (name: string, refs: BatchPlan["refs"]) =>
      derivedKey(task.uuid, step ?? "", name, JSON.stringify(refs));
    const known = new Set([name, ...formerly].flatMap((each) => [keyOf(each, ownRefs), keyOf(each, refs)]));
    return (known.size > 1 && (await ask("findBatch", [...known]))) || keyOf(name, ownRefs);
  }

  async function enqueueBatch(job: unknown, source: unknown, options: unknown) {
    const plan = await planBatch(handler, job, source, options);
    const step = handler.callingStep();
    const uuid = await uuidOf(plan, step);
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
      lastInput: (id: string) => ask("lastInputOfBatch", id),
      skipped: () => link.moved(null, null),
    };
    try {
      return await sendBatch(handler, plan, async (traced, admission) => {
        const feed = await BatchFeed.open(traced, { ...outlet, admission });
        const { id } = feed.stored;
        if (feed.snoozedSince) throw askedAgain(plan.name, id, "snoozed");
        if (feed.closed && history.hasResumedAfter(id, step)) throw askedAgain(plan.name, id, "saved its checkpoint");
        const stored = await feed.run();
        history.noteBatch(id);
        return stored;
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

/** Taking the call for a repeat could lose its items, and taking it for a new batch could double them. */
function askedAgain(name: string, id: string, since: string): UsageError {
  return new UsageError(
    `This job enqueued batch ${id} of "${name}" before it ${since}, and nothing says whether this call means that one or ` +
      `another. Put the call alone into its own ctx.step, with another name for each batch. Batch ${id} is not affected.`,
  );
}
