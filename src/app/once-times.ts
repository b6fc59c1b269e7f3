export const SHORTEST_LIMIT_MS = 1_000;
const LONGEST_RESERVE_MS = 10_000;

/** The moments of a single run, in milliseconds from its start. All are Infinity without a time limit. */
export interface OnceTimes {
  /** No job starts from then on. */
  lastStartMs: number;
  /** Jobs that are still running are told to stop. */
  handBackMs: number;
  /** How long they then have to return. */
  graceMs: number;
  /** Sends and the ping are given up, which leaves time to sign off. */
  lastCallMs: number;
}

/** Keeps a fifth of the limit for the last jobs to finish and a fifth for the alerts, 10 s each at most. */
export function onceTimes(limitMs: number): OnceTimes {
  const reserveMs = Math.min(limitMs / 5, LONGEST_RESERVE_MS);
  return {
    lastStartMs: limitMs - 2 * reserveMs,
    handBackMs: limitMs - reserveMs,
    graceMs: reserveMs / 4,
    lastCallMs: limitMs - reserveMs / 4,
  };
}
