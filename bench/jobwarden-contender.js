import { createWarden, defineJob } from "./.build/dist/index.js";
import manifest from "./.build/package.json" with { type: "json" };

export function jobwardenOn({ label, store }) {
  return {
    label,
    store,
    version: `jobwarden ${manifest.version}`,
    open(database) {
      let handler;
      const job = defineJob({ name: "bench", run: (input) => handler(input) });
      const warden = createWarden({ database: database.url, jobs: [job], logger: false });
      return {
        enqueueMany: (inputs) => warden.enqueueMany(job, inputs),
        startWorker(options) {
          handler = options.handler;
          return warden.startWorker({ concurrency: options.concurrency });
        },
        hasUnfinished: async () => (await database.query(`SELECT 1 FROM jobwarden.jobs LIMIT 1`)).length > 0,
        async countSucceeded() {
          const sql = `SELECT count(*) AS total FROM jobwarden.finished WHERE state = 'succeeded'`;
          const [{ total }] = await database.query(sql);
          return Number(total);
        },
        close: () => warden.close(),
      };
    },
  };
}
