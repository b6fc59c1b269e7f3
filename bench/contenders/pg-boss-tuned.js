import { pgBoss } from "../clients/pg-boss.js";

export default pgBoss({
  label: "pg-boss, tuned",
  notify: true,
  workOptions: (concurrency) => ({ localConcurrency: 2, batchSize: concurrency / 2, burstWhenBatchFull: true }),
  pace: { 24: 6_000, 200: 20_000 },
});
