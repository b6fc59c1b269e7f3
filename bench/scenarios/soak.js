// Whether throughput, memory and the tables stay level while jobs come, go and are pruned.
import { setTimeout as sleep } from "node:timers/promises";
import { inputsFrom } from "../inputs.js";
import { format, printTable } from "../report.js";
import { Tally } from "../tally.js";
import { untilFinished } from "../time-drain.js";

const RATE = 5_000;
const INTERVALS = 15;
const INTERVAL_MS = 60_000;
const columns = {
  seconds: "after, s",
  rate: "jobs/s",
  behind: "behind",
  resident: "resident MB",
  stored: "database MB",
  kept: "finished jobs kept",
};

export default {
  unit: "jobs/s",
  once: true,
  together: true,
  timeoutMinutes: 25,
  ownQueue: true,
  contenders: ["jobwarden-postgres", "jobwarden-sqlite"],
  extras: { jobs: "jobs" },
  cases: [{ label: "5,000 jobs a second for 15 minutes" }],

  async measure({ contender, database, scale }) {
    const queue = await contender.open(database, { retention: { succeeded: "30s" } });
    const intervalMs = INTERVAL_MS * scale;
    const total = Math.ceil((RATE * INTERVALS * intervalMs) / 1000);
    const tally = new Tally(total);
    await queue.startWorker({ concurrency: 200, handler: async ({ n }) => tally.note(n) });

    const startedAt = performance.now();
    const seconds = () => (performance.now() - startedAt) / 1000;
    const due = () => Math.min(total, Math.floor(RATE * seconds()));
    const produce = async () => {
      for (let jobs = 0; jobs < total; ) {
        await sleep(10);
        const count = due() - jobs;
        await queue.enqueueMany(inputsFrom(jobs, count));
        jobs += count;
      }
      while (tally.calls < total) await sleep(1);
      await untilFinished(queue);
      return total / seconds();
    };
    const watch = async () => {
      const intervals = [];
      for (let last = { seconds: 0, calls: 0 }; intervals.length < INTERVALS; ) {
        await sleep(Math.max(0, (intervals.length + 1) * intervalMs - 1000 * seconds()));
        const now = { seconds: seconds(), calls: tally.calls, behind: due() - tally.calls };
        const rate = (now.calls - last.calls) / (now.seconds - last.seconds);
        const sizes = { resident: process.memoryUsage.rss() / 1e6, stored: (await database.bytes()) / 1e6 };
        intervals.push({ ...now, rate, ...sizes, kept: await queue.countSucceeded() });
        last = now;
      }
      return intervals;
    };
    const [figure, intervals] = await Promise.all([produce(), watch()]);

    // Most of the history is pruned by now, but any job that had ended otherwise would still be there.
    await tally.check(total);
    const others = await database.query("SELECT state FROM jobwarden.finished WHERE state <> 'succeeded' LIMIT 1");
    if (others.length > 0) throw new Error(`A job ended as ${others[0].state}.`);
    await queue.close();
    return { figure, jobs: total, intervals };
  },

  finish(rows) {
    for (const { contender, runs } of rows) {
      const lines = runs[0].intervals.map((interval) => Object.keys(columns).map((key) => format(interval[key])));
      printTable(`soak, ${contender.label}`, Object.values(columns), lines);
    }
  },
};
