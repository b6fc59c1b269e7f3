import { costs, startClock } from "../clock.js";
import { BATCH_SIZE, inputOf, inputsFrom } from "../inputs.js";

const RUN_MS = 2_000;

export default {
  unit: "jobs/s",
  baseline: "graphile-worker",
  // The peers' tuning is for their workers, and makes no enqueue faster.
  contenders: [
    "jobwarden-postgres",
    "jobwarden-sqlite",
    "graphile-worker",
    "pg-boss",
    "bullmq-postgres",
    "bullmq-redis",
    "plainjob",
    "plainjob-12",
  ],
  extras: costs,
  cases: [
    { label: "50 callers", callers: 50, perCall: 1 },
    { label: "bulk", callers: 1, perCall: BATCH_SIZE },
  ],

  async measure({ queue, database, callers, perCall, scale }) {
    let jobs = 0;
    const callUntil = (endAt) => {
      const caller = async () => {
        do {
          const first = jobs;
          jobs += perCall;
          await (perCall === 1 ? queue.enqueue(inputOf(first)) : queue.enqueueMany(inputsFrom(first, perCall)));
        } while (performance.now() < endAt);
      };
      return Promise.all(Array.from({ length: callers }, caller));
    };

    // One call from each caller opens the connections.
    await callUntil(0);
    const warmUp = jobs;
    const stopClock = await startClock(database);
    await callUntil(performance.now() + RUN_MS * scale);
    const measured = await stopClock(jobs - warmUp);

    const stored = await queue.countWaiting();
    if (stored !== jobs) throw new Error(`${stored} of ${jobs} jobs are stored.`);
    return measured;
  },
};
