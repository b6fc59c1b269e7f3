// From just before the enqueue call in one process to the handler's start in another.
import { setTimeout as sleep } from "node:timers/promises";
import { sharedNow } from "../clock.js";
import { inputOf, scaled } from "../inputs.js";
import { openRemoteWorker } from "../remote-worker.js";
import { Tally } from "../tally.js";
import { untilFinished } from "../time-drain.js";

const PAUSES_MS = 2_400;

export default {
  unit: "p50 in ms",
  baseline: "graphile-worker",
  contenders: [
    "jobwarden-postgres",
    "jobwarden-sqlite",
    "graphile-worker",
    "graphile-worker-500",
    "pg-boss",
    "pg-boss-tuned",
    "bullmq-postgres",
    "bullmq-redis",
    "plainjob",
  ],
  extras: { p99: "p99 in ms", samples: "samples" },
  cases: [{ label: "idle worker" }],

  async measure({ contender, queue, database, scale }) {
    const usual = contender.latencySamples ?? 300;
    const samples = scaled(usual, scale);
    const warmUp = Math.ceil(samples / 6);
    const jobs = warmUp + samples;
    const tally = new Tally(jobs);
    const lastHandler = Promise.withResolvers();
    const [sentAt, waits] = [[], []];
    const handler = ({ n, at }) => {
      tally.note(n);
      if (n >= warmUp) waits.push(at - sentAt[n]);
      if (tally.calls === jobs) lastHandler.resolve();
    };

    const worker = await openRemoteWorker(contender, database.url);
    await worker.start({ concurrency: 24, handler, reportEveryMs: 200 });
    // Some workers begin to listen only after their start has resolved.
    await sleep(100);
    for (let n = 0; n < jobs; n++) {
      // Uneven pauses, and no waiting for the handler: the samples must not fall into step with a worker that polls.
      await sleep((PAUSES_MS / usual) * (0.5 + Math.random()));
      const input = inputOf(n);
      sentAt[n] = sharedNow();
      await queue.enqueue(input);
    }
    await lastHandler.promise;
    await untilFinished(queue);
    await tally.check(jobs, queue);
    await worker.close();

    waits.sort((a, b) => a - b);
    const percentile = (share) => waits[Math.ceil(share * samples) - 1];
    return { figure: percentile(0.5), p99: percentile(0.99), samples };
  },
};
