import { createPostgresBackend, Queue, Worker } from "bullmq";
import manifest from "../package.json" with { type: "json" };

export function bullmq({ removeOnComplete = false, ...contender }) {
  const onPostgres = contender.store === "postgres";
  const backend = onPostgres ? createPostgresBackend : undefined;
  return {
    ...contender,
    version: `BullMQ ${manifest.dependencies.bullmq}`,
    async open({ url }) {
      const connection = onPostgres ? { connectionString: url, migrate: true } : { url };
      const defaultJobOptions = removeOnComplete ? { removeOnComplete } : undefined;
      const queue = new Queue("bench", { connection, defaultJobOptions }, backend).on("error", console.error);
      await queue.waitUntilReady();
      let worker;
      return {
        enqueue: (input) => queue.add("bench", input),
        enqueueMany: (inputs) => queue.addBulk(inputs.map((data) => ({ name: "bench", data }))),
        async startWorker({ concurrency, handler }) {
          worker = new Worker("bench", ({ data }) => handler(data), { connection, concurrency }, backend);
          await worker.on("error", console.error).waitUntilReady();
        },
        hasUnfinished: async () => (await queue.getJobCountByTypes("waiting", "active")) > 0,
        countWaiting: () => queue.getWaitingCount(),
        countSucceeded: removeOnComplete ? undefined : () => queue.getCompletedCount(),
        async close() {
          await worker?.close();
          await queue.close();
        },
      };
    },
  };
}
