// What the harness and its processes agree on.

export const CAP = 3;
export const KEY_RATE = { limit: 10, per: 1_000, burst: 2 };
export const WORKER_TIMEOUT_MS = 1_500;
export const TICK_MS = 1_000;

/** The job types, by their share of about a thousand. A `burst` makes all workers reach for the same cap at once. */
export const mix = [
  { name: "plain", weight: 624 },
  { name: "family", weight: 8 },
  { name: "waiter", weight: 12 },
  { name: "steps", weight: 120 },
  { name: "limited", weight: 12, burst: 8 },
  { name: "ordered", weight: 10, burst: 4 },
  { name: "paced", weight: 6, burst: 6 },
  { name: "flaky", weight: 80 },
  { name: "declined", weight: 15 },
  { name: "recalled", weight: 15 },
  { name: "restarted", weight: 8 },
  { name: "doomed", weight: 5 },
  { name: "hanging", weight: 5 },
];

/** The rules that may tell of each outage. */
export const OUTAGE_RULES = {
  "a crash loop": ["worker-lost", "no-worker"],
  // Soon after a crash loop it counts as that, which then speaks for `no-worker`.
  "the loss of every worker": ["no-worker", "worker-lost"],
};

/** The key of each job type with `perKey`. A burst has several jobs of one key. */
export const keyOf = { ordered: ({ n }) => Math.floor(n / 3) % 8, paced: ({ n }) => Math.floor(n / 6) % 3 };

/** The job types that can be suspended. */
export const WAITING = ["family", "child", "waiter"];
