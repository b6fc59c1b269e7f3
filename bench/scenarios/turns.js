// How soon one customer's job starts beside another's 50,000, under a limit that they share.
import { setTimeout as sleep } from "node:timers/promises";
import { createWarden, defineJob } from "../.build/dist/index.js";
import { scaled } from "../inputs.js";

const BACKLOG = 50_000;
const SAMPLES = 20;
const WORK_MS = 20;

export default {
  unit: "ms",
  ownQueue: true,
  contenders: ["jobwarden-postgres", "jobwarden-sqlite"],
  extras: { passed: "most starts before it" },
  cases: [
    { label: "under a cap of 1", limits: { concurrency: 1 } },
    { label: "under a cap of 4", limits: { concurrency: 4 } },
    { label: "under a rate of 50 a second", limits: { rate: { limit: 50, per: "1s" } } },
  ],

  async measure({ database, scale, limits }) {
    let [bigStarts, started] = [0];
    const job = defineJob({
      name: "deliver",
      ...limits,
      perKey: { key: ({ customer }) => customer, concurrency: false },
      async run({ customer }) {
        if (customer === "big") bigStarts++;
        else started.resolve({ at: performance.now(), bigStarts });
        await sleep(WORK_MS * (0.5 + Math.random()));
      },
    });
    const open = () => createWarden({ database: database.url, jobs: [job], logger: false });
    const [application, worker] = [open(), open()];
    await application.enqueueMany(job, Array(scaled(BACKLOG, scale)).fill({ customer: "big" }));
    await worker.startWorker({ concurrency: 24 });

    const samples = [];
    for (let n = 0; n < SAMPLES; n++) {
      await sleep(50 + 50 * Math.random());
      started = Promise.withResolvers();
      const askedAt = performance.now();
      await application.enqueue(job, { customer: "small" });
      const before = bigStarts;
      const start = await started.promise;
      samples.push({ ms: start.at - askedAt, passed: start.bigStarts - before });
    }
    await Promise.all([application.close(), worker.close()]);
    const times = samples.map(({ ms }) => ms).sort((a, b) => a - b);
    return { figure: times[SAMPLES / 2], passed: Math.max(...samples.map(({ passed }) => passed)) };
  },
};
