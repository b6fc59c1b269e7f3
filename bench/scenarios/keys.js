// What keys cost a drain. `turns` has how soon a small customer is served, and `held` a key at its cap.
import { createWarden, defineJob } from "../.build/dist/index.js";
import { costs } from "../clock.js";
import { scaled } from "../inputs.js";
import { timeDrain } from "../time-drain.js";

const ordered = { ordered: true };

const cases = [24, 200].flatMap((concurrency) =>
  [
    ["no keys", 100_000, 2],
    ["10,000 ordered keys of 2 jobs", 10_000, 2, ordered],
    ["100,000 ordered keys of 2 jobs", 100_000, 2, ordered],
    ["10,000 ordered keys of 20 jobs", 10_000, 20, ordered],
  ].map(([what, keys, each, perKey]) => {
    return {
      label: `${what}, at ${concurrency}`,
      against: `no keys, at ${concurrency}`,
      concurrency,
      keys,
      each,
      perKey,
    };
  }),
);

export default {
  unit: "jobs/s",
  ownQueue: true,
  timeoutMinutes: 10,
  contenders: ["jobwarden-postgres", "jobwarden-sqlite"],
  extras: costs,
  cases,

  async measure({ database, scale, concurrency, keys, each, perKey }) {
    const jobs = each * scaled(keys, scale);
    let handler;
    // A key's jobs are enqueued one after the other, so each but the first has to wait for another.
    const key = ({ n }) => Math.floor(n / each);
    const job = defineJob({ name: "bench", perKey: perKey && { key, ...perKey }, run: (input) => handler(input) });
    const warden = createWarden({ database: database.url, jobs: [job], logger: false });
    const last = new Map();
    const checkOrder = (n) => {
      if (perKey && last.get(key({ n })) > n) throw new Error(`Job ${n} ran out of order.`);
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
        Number(
          (await database.query("SELECT count(*) AS total FROM jobwarden.finished WHERE state = 'succeeded'"))[0].total,
        ),
    };
    const measured = await timeDrain({ queue, database, jobs, concurrency, handle: checkOrder });
    await warden.close();
    return measured;
  },
};
