import { costs } from "../clock.js";
import { jobsFor, timeDrain } from "../time-drain.js";

export default {
  unit: "jobs/s",
  baseline: "graphile-worker",
  extras: costs,
  cases: [24, 200].map((concurrency) => ({ label: `concurrency ${concurrency}`, concurrency })),
  measure: (run) => timeDrain({ ...run, jobs: jobsFor(run) }),
};
