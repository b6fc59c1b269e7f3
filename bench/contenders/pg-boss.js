import { pgBoss } from "../clients/pg-boss.js";

// Each worker takes one job every two seconds. The pace makes three jobs for each, and the samples fit one turn.
export default pgBoss({
  label: "pg-boss, defaults",
  notify: false,
  workOptions: (concurrency) => ({ localConcurrency: concurrency }),
  pace: { 24: 36, 200: 300 },
  latencySamples: 20,
});
