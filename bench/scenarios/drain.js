import { timeDrain } from "../time-drain.js";

export default {
  unit: "jobs/s",
  baseline: "graphile-worker",
  cases: [24, 200].map((concurrency) => ({ label: `concurrency ${concurrency}`, concurrency })),
  measure: timeDrain,
};
