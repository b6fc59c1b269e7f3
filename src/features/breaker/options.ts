import type { Duration } from "../../base/duration.js";
import { readDurationAtLeast, readInteger, readOptions } from "../../base/options.js";

/** When a job type's breaker opens, and how often it then tries a job. */
export interface BreakerOptions {
  /** How many outage or auth errors in a row open it. Default 5. */
  after?: number;
  /** How often one job tries again while it is open. Default 1 min. */
  probeEvery?: Duration;
}

export interface BreakerPolicy {
  after: number;
  probeEveryMs: number;
}

export function readBreaker(value: unknown, what: string): BreakerPolicy | null {
  if (value === undefined || value === false) return null;
  const given = readOptions(value === true ? {} : value, what, ["after", "probeEvery"]);
  return {
    after: readInteger(given.after ?? 5, `${what}.after`, 1, 1_000),
    probeEveryMs: readDurationAtLeast(given.probeEvery ?? "1m", `${what}.probeEvery`, 100),
  };
}
