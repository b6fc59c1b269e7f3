import { Logger, makeWorkerUtils, run } from "graphile-worker";
import manifest from "../package.json" with { type: "json" };

// Only errors are shown: they mean that the figure is not to be trusted.
const logger = new Logger(() => (level, message) => {
  if (level === "error") console.error(message);
});

export default {
  label: "Graphile Worker, defaults",
  store: "postgres",
  version: `Graphile Worker ${manifest.dependencies["graphile-worker"]}`,
  async open(database) {
    const options = { connectionString: database.url, logger };
    const client = await makeWorkerUtils(options);
    await client.migrate();
    let runner;
    return {
      enqueueMany: (inputs) => client.addJobs(inputs.map((payload) => ({ identifier: "bench", payload }))),
      async startWorker({ concurrency, handler }) {
        runner = await run({ ...options, concurrency, noHandleSignals: true, taskList: { bench: handler } });
      },
      hasUnfinished: async () =>
        (await database.query("SELECT 1 FROM graphile_worker._private_jobs LIMIT 1")).length > 0,
      async close() {
        await runner?.stop();
        await client.release();
      },
    };
  },
};
