// What the harness and its processes agree on.

export const CAP = 3;
export const WORKER_TIMEOUT_MS = 1_500;
export const TICK_MS = 1_000;

/** The job types, by their share of a thousand jobs. */
export const mix = [
  { name: "plain", weight: 660 },
  { name: "steps", weight: 120 },
  { name: "limited", weight: 100 },
  { name: "flaky", weight: 80 },
  { name: "declined", weight: 15 },
  { name: "recalled", weight: 15 },
  { name: "doomed", weight: 5 },
  { name: "hanging", weight: 5 },
];
