import { setTimeout as sleep } from "node:timers/promises";

const inputBytes = 50;
const batchSize = 1000;

/** Fills the queue, times one worker as it empties it, and checks that every job ran once. Gives jobs a second. */
export async function timeDrain({ queue, database, jobs, concurrency }) {
  for (let first = 0; first < jobs; first += batchSize) {
    await queue.enqueueMany(Array.from({ length: Math.min(batchSize, jobs - first) }, (_, i) => inputOf(first + i)));
  }
  await database.prepareForTiming();

  const runs = new Uint32Array(jobs);
  const lastHandler = Promise.withResolvers();
  let calls = 0;
  const handler = async ({ n }) => {
    runs[n]++;
    if (++calls === jobs) lastHandler.resolve();
  };

  const startedAt = performance.now();
  await queue.startWorker({ concurrency, handler });
  // Polling starts only now, so that it takes nothing from the contender during the run.
  await lastHandler.promise;
  while (await queue.hasUnfinished()) await sleep(1);
  const seconds = (performance.now() - startedAt) / 1000;

  const wrong = runs.findIndex((count) => count !== 1);
  if (wrong !== -1) throw new Error(`Job ${wrong} ran ${runs[wrong]} times.`);
  const succeeded = (await queue.countSucceeded?.()) ?? jobs;
  if (succeeded !== jobs) throw new Error(`${succeeded} of ${jobs} jobs are recorded as succeeded.`);
  return jobs / seconds;
}

function inputOf(n) {
  return { n, text: "x".repeat(inputBytes - JSON.stringify({ n, text: "" }).length) };
}
