import { Batcher, type Waiting } from "../../base/batcher.js";
import { DatabaseUnavailableError } from "../../base/errors.js";
import type { Database } from "../../db/store.js";
import type { Enqueued, NewJob } from "../job/new-job.js";
import type { EnqueueStore } from "../store.js";
import { addCalls, addJobs } from "./queries.js";
import { answerCalls, queueBatcher } from "./queue-batcher.js";

type EnqueueCall = Waiting<{ jobs: readonly NewJob[] }, Enqueued[]>;

/** Calls that arrive in one turn of the event loop share their statements as well as their commit. */
export function sqliteEnqueue(write: Database["write"]): EnqueueStore["enqueue"] {
  async function sendTogether(batch: EnqueueCall[]): Promise<void> {
    const asked = batch.map((call) => call.item.jobs);
    try {
      answerCalls(batch, await write(() => addCalls("sqlite", asked)));
    } catch (error) {
      for (const call of batch) {
        if (error instanceof DatabaseUnavailableError || batch.length === 1) call.reject(error);
        // The fault may lie with one of them.
        else call.resolve(write(() => addJobs("sqlite", call.item.jobs)));
      }
    }
  }

  const limited = queueBatcher(sendTogether);
  // A batch does not wait for the one before, so that each has its full time for the file's lock.
  const plain = new Batcher(5_000, async (batch: EnqueueCall[]) => void sendTogether(batch));
  return (jobs) => (jobs[0]?.admission ? limited(jobs[0].queue, { jobs }) : plain.add({ jobs }));
}
