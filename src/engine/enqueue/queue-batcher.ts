import { Batcher, type Waiting } from "../../base/batcher.js";
import type { Enqueued, NewJob } from "../job/new-job.js";
import type { Added } from "./queries.js";

const MAX_CALLS = 200;

/** A batcher for each limited queue, so that its calls share one lock and one count, and hold up no other queue's. */
export class QueueBatcher<EnqueueCall extends { jobs: readonly NewJob[] }> {
  readonly #send: (batch: Waiting<EnqueueCall, Enqueued[]>[]) => Promise<void>;
  readonly #batchers = new Map<string, Batcher<EnqueueCall, Enqueued[]>>();

  constructor(send: (batch: Waiting<EnqueueCall, Enqueued[]>[]) => Promise<void>) {
    this.#send = send;
  }

  add(queue: string, call: EnqueueCall): Promise<Enqueued[]> {
    const batcher = this.#batchers.get(queue) ?? new Batcher(MAX_CALLS, this.#send);
    this.#batchers.set(queue, batcher);
    return batcher.add(call);
  }
}

export function answerCalls(calls: readonly Waiting<{ jobs: readonly NewJob[] }, Enqueued[]>[], added: Added): void {
  let answered = 0;
  for (const [index, call] of calls.entries()) {
    const refusal = added.refusals[index];
    if (refusal) {
      call.reject(refusal);
    } else {
      const from = answered;
      answered += call.item.jobs.length;
      call.resolve(added.answers.slice(from, answered));
    }
  }
}
