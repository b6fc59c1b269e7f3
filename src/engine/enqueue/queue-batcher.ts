import { Batcher, type Waiting } from "../../base/batcher.js";
import type { Enqueued, NewJob } from "../job/new-job.js";
import type { Added } from "./queries.js";

const MAX_CALLS = 200;

/** A batcher for each limited queue, so that its calls share one lock and one count, and hold up no other queue's. */
export function queueBatcher<Call>(send: (batch: Waiting<Call, Enqueued[]>[]) => Promise<void>) {
  const batchers = new Map<string, Batcher<Call, Enqueued[]>>();
  return (queue: string, call: Call): Promise<Enqueued[]> => {
    const batcher = batchers.get(queue) ?? new Batcher(MAX_CALLS, send);
    batchers.set(queue, batcher);
    return batcher.add(call);
  };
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
