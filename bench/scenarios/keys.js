// What keys cost a drain. `turns` has how soon a small customer is served, and `held` a key at its cap.
import { createWarden, defineJob } from "../.build/dist/index.js";
import { costs } from "../clock.js";
import { scaled } from "../inputs.js";
import { timeDrain } from "../time-drain.js";

const JOBS = 300_000;

const cases = [24, 200].flatMap((concurrency) => {
  const [plain, few] = [`no keys, at ${concurrency}`, `10,000 ordered keys, at ${concurrency}`];
  const ordered = { ordered: true };
  return [
    { label: plain, against: plain, concurrency },
    { label: few, against: plain, concurrency, keys: 10_000, perKey: ordered },
    { label: `100,000 ordered keys, at ${concurrency}`, against: plain, concurrency, keys: 100_000, perKey: ordered },
    {
      label: `100,000 keys with a rate, at ${concurrency}`,
      against: plain,
      concurrency,
      keys: 100_000,
      perKey: { rate: { limit: 100, per: "1s" } },
    },
  ];
});

export default {
  unit: "jobs/s",
  ownQueue: true,
  timeoutMinutes: 10,
  contenders: ["jobwarden-postgres", "jobwarden-sqlite"],
  extras: costs,
  cases,

  async measure({ database, scale, jobs = scaled(JOBS, scale), concurrency, keys, perKey }) {
    let handler;
    // A key's jobs are enqueued one after the other, so each but the first has to wait for another.
    const key = ({ n }) => Math.floor((n * keys) / JOBS);
    const job = defineJob({ name: "bench", perKey: perKey && { key, ...perKey }, run: (input) => handler(input) });
    const warden = createWarden({ database: database.url, jobs: [job], logger: false });
    const last = new Map();
    const checkOrder = (n) => {
      if (last.get(key({ n })) > n) throw new Error(`Job ${n} ran out of order.`);
      last.set(key({ n }), n);
    };
    const queue = {
      enqueueMany: (inputs) => warden.enqueueMany(job, inputs),
      startWorker(options) {
        handler = options.handler;
        return warden.startWorker({ concurrency });
      },
      hasUnfinished: async () => (await database.query("SELECT 1 FROM jobwarden.jobs LIMIT 1")).length > 0,
      countSucceeded: async () =>
        Number((await database.query("SELECT count(*) AS total FROM jobwarden.finished WHERE state = 'succeeded'"))[0].total),
    };
    const measured = await timeDrain({ queue, database, jobs, concurrency, handle: keys && checkOrder });
    await warden.close();
    return measured;
  },
};
