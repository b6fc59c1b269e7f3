// A long transaction elsewhere keeps PostgreSQL from removing the rows of finished jobs.
import { setTimeout as sleep } from "node:timers/promises";
import { costs, startClock } from "../clock.js";
import { BATCH_SIZE, inputsFrom } from "../inputs.js";
import postgres from "../stores/postgres.js";
import { Tally } from "../tally.js";
import { untilFinished } from "../time-drain.js";

const RUN_MS = 60_000;
const BACKLOG = 10_000;
const against = "no snapshot";

export default {
  unit: "jobs/s",
  rounds: 3,
  timeoutMinutes: 4,
  baseline: "graphile-worker-500",
  contenders: ["jobwarden-postgres", "graphile-worker-500"],
  extras: { lastRate: "last 10 s, jobs/s", leastWaiting: "fewest waiting", ...costs },
  cases: [
    { label: against, against },
    { label: "a snapshot held for 60 s", against, held: true },
  ],

  async measure({ contender, queue, database, held, scale }) {
    const producer = await contender.open(database);
    const tally = new Tally();
    let jobs = 0;
    let leastWaiting = BACKLOG;
    const addBatch = async () => {
      await producer.enqueueMany(inputsFrom(jobs, BATCH_SIZE));
      jobs += BATCH_SIZE;
    };
    while (jobs < BACKLOG) await addBatch();
    await database.prepareForTiming();
    const holder = await postgres.connect(database.url);
    if (held) await holder.query("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM pg_class");

    const feedFor = async (ms) => {
      const [startedAt, callsBefore] = [performance.now(), tally.calls];
      while (performance.now() < startedAt + ms) {
        await (jobs - tally.calls < BACKLOG ? addBatch() : sleep(2));
        leastWaiting = Math.min(leastWaiting, jobs - tally.calls);
      }
      return (1000 * (tally.calls - callsBefore)) / (performance.now() - startedAt);
    };
    const stopClock = await startClock(database);
    await queue.startWorker({ concurrency: 24, handler: async ({ n }) => tally.note(n) });
    await feedFor((RUN_MS * scale * 5) / 6);
    const lastRate = await feedFor((RUN_MS * scale) / 6);
    while (tally.calls < jobs) await sleep(1);
    await untilFinished(queue);
    const measured = await stopClock(jobs);

    const [{ holds }] = await database.query(`SELECT count(*) > 0 AS holds FROM pg_stat_activity
      WHERE state = 'idle in transaction' AND backend_xmin IS NOT NULL AND query LIKE '%FROM pg_class'`);
    if (held && !holds) throw new Error("The snapshot was not held to the end.");
    await Promise.all([holder.close(), producer.close()]);
    await tally.check(jobs, queue);
    return { ...measured, lastRate, leastWaiting };
  },
};
