import { better, defineQueue, defineWorker, JobStatus } from "plainjob";
import manifest from "../package.json" with { type: "json" };

const logger = { error: console.error, warn() {}, info() {}, debug() {} };

export const plainjob = ({ label, Sqlite }) => ({
  label,
  store: "sqlite",
  version: `plainjob ${manifest.dependencies.plainjob}`,
  pace: { 24: 12_500, 200: 12_500 },
  open({ url }) {
    const queue = defineQueue({ connection: better(new Sqlite(url.slice("sqlite:".length))), logger });
    const count = async (status) => queue.countJobs({ status });
    let workers = [];
    let running = [];
    return {
      enqueue: async (input) => queue.add("bench", input),
      enqueueMany: async (inputs) => queue.addMany("bench", inputs),
      // One of its workers runs one job at a time.
      startWorker({ concurrency, handler }) {
        const run = ({ data }) => handler(JSON.parse(data));
        workers = Array.from({ length: concurrency }, () => defineWorker("bench", run, { queue, logger }));
        running = workers.map((worker) => worker.start());
      },
      hasUnfinished: async () => (await count(JobStatus.Pending)) + (await count(JobStatus.Processing)) > 0,
      countWaiting: () => count(JobStatus.Pending),
      countSucceeded: () => count(JobStatus.Done),
      async close() {
        await Promise.all([...workers.map((worker) => worker.stop()), ...running]);
        queue.close();
      },
    };
  },
});
