import { UsageError } from "../../base/errors.js";
import { parseRefs } from "../../engine/job/refs.js";
import { derivedKey, intakeOf, jobToEnqueue, type Scope } from "../../engine/run/scope.js";
import { BatchFeed } from "./feed.js";
import { type BatchPlan, planBatch, sendBatch } from "./plan.js";
import type { EnqueuedBatch } from "./policy.js";

/** A job's batch is known by its step, job name and refs, so that a retry takes it up where it stopped. */
export class Batches {
  readonly #scope: Scope;
  readonly #asked = new Set<string>();

  constructor(scope: Scope) {
    this.#scope = scope;
  }

  readonly enqueueBatch = async (job: unknown, source: unknown, options?: object): Promise<EnqueuedBatch> => {
    const { settings, task, link, vault } = this.#scope;
    const inherited = task.refs === null ? null : parseRefs(task.refs);
    const find = (each: unknown) => jobToEnqueue(this.#scope, each);
    const plan = await planBatch({ settings, find, inherited }, job, source, options);
    const uuid = derivedKey(task.uuid, this.#scope.callingStep() ?? "", plan.name, JSON.stringify(plan.refs));
    if (this.#asked.has(uuid)) {
      throw new UsageError(
        `This job has enqueued a batch of "${plan.name}" already, and a retry could not tell the two apart. ` +
          "Give each its own ctx.step or its own refs.",
      );
    }
    this.#asked.add(uuid);
    try {
      const intake = await intakeOf(this.#scope, plan.queue);
      const produce = async (traced: BatchPlan) => {
        const feed = await BatchFeed.open(traced, {
          uuid,
          intake,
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
