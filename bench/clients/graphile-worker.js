import { Logger, makeWorkerUtils, run } from "graphile-worker";
import { typeNames, typeOf } from "../inputs.js";
import manifest from "../package.json" with { type: "json" };

// Errors other than a job's own mean that the figure is not to be trusted.
const logger = new Logger(() => (level, message, meta) => {
  if (level === "error" && !meta?.failure) console.error(message);
});

/** `localQueue` gives that queue's size for a concurrency, and switches on the rest of the documented batching. */
export function graphileWorker({ localQueue, ...contender }) {
  const tuning = (concurrency) => ({
    localQueue: { size: localQueue(concurrency) },
    completeJobBatchDelay: 0,
    failJobBatchDelay: 0,
    maxPoolSize: 25,
  });
  return {
    ...contender,
    store: "postgres",
    version: `Graphile Worker ${manifest.dependencies["graphile-worker"]}`,
    async open(database, { types = 1, oneAttempt = false } = {}) {
      const options = { connectionString: database.url, logger };
      const client = await makeWorkerUtils(options);
      await client.migrate();
      const names = typeNames(types);
      const maxAttempts = oneAttempt ? 1 : undefined;
      const jobs = "graphile_worker._private_jobs";
      // A job that has used up its attempts stays in the table.
      const unfinished = `SELECT 1 FROM ${jobs} WHERE attempts < max_attempts OR locked_at IS NOT NULL LIMIT 1`;
      let runner;
      return {
        enqueue: (input) => client.addJob(names[0], input),
        enqueueMany: (inputs) =>
          client.addJobs(
            inputs.map((payload) => ({ identifier: names[typeOf(payload, types)], payload, maxAttempts })),
          ),
        async startWorker({ concurrency, handler }) {
          const taskList = Object.fromEntries(names.map((name) => [name, handler]));
          const preset = localQueue && { worker: tuning(concurrency) };
          runner = await run({ ...options, concurrency, noHandleSignals: true, taskList, preset });
        },
        hasUnfinished: async () => (await database.query(unfinished)).length > 0,
        countWaiting: async () => Number((await database.query(`SELECT count(*) FROM ${jobs}`))[0].count),
        async close() {
          await runner?.stop();
          await client.release();
        },
      };
    },
  };
}
