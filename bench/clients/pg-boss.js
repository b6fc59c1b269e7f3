import { PgBoss } from "pg-boss";
import manifest from "../package.json" with { type: "json" };

/** `workOptions` turns a concurrency into pg-boss's workers and batches. */
export function pgBoss({ notify, workOptions, ...contender }) {
  return {
    ...contender,
    store: "postgres",
    version: `pg-boss ${manifest.dependencies["pg-boss"]}`,
    async open(database) {
      const boss = new PgBoss({ connectionString: database.url, useListenNotify: notify });
      boss.on("error", console.error);
      await boss.start();
      await boss.createQueue("bench", { notify });
      const jobs = "pgboss.job WHERE name = 'bench'";
      const count = async (where) =>
        Number((await database.query(`SELECT count(*) FROM ${jobs} AND ${where}`))[0].count);
      return {
        enqueue: (input) => boss.send("bench", input),
        enqueueMany: (inputs) =>
          boss.insert(
            "bench",
            inputs.map((data) => ({ data })),
          ),
        startWorker: ({ concurrency, handler }) =>
          boss.work("bench", workOptions(concurrency), async (batch) => {
            await Promise.all(batch.map(({ data }) => handler(data)));
          }),
        hasUnfinished: async () =>
          (await database.query(`SELECT FROM ${jobs} AND state < 'completed' LIMIT 1`)).length > 0,
        countWaiting: () => count("state = 'created'"),
        countSucceeded: () => count("state = 'completed'"),
        close: () => boss.stop(),
      };
    },
  };
}
