import type { Duration } from "../../base/duration.js";
import { duration, integer, orElse, type Readers, readAll } from "../../base/options.js";
import { featureOption, type JobPolicy } from "../../engine/job/job-policy.js";

/** When the breaker of a job type or of a key opens, and how often it then tries a job. */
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

const readers = {
  after: orElse(5, integer(1, 1_000)),
  probeEvery: orElse("1m", duration(100)),
} satisfies Readers<BreakerOptions>;

export function readBreaker(value: unknown, what: string): BreakerPolicy | null {
  if (value === undefined || value === false) return null;
  const { probeEvery, ...rest } = readAll(value === true ? {} : value, what, readers, ".");
  return { ...rest, probeEveryMs: probeEvery };
}

/** Whether a job type has a breaker of either kind. */
export function hasBreaker(policy: JobPolicy | undefined): boolean {
  return (breakerOf(policy) ?? keyBreakerOf(policy)) !== null;
}

/** The breaker of a whole job type. Null if it has none, or one for each key. */
export function breakerOf(policy: JobPolicy | undefined): BreakerPolicy | null {
  return policy?.perKey === null ? featureOption(policy, "breaker") : null;
}

/** The breaker that each key of a job type has. */
export function keyBreakerOf(policy: JobPolicy | undefined): BreakerPolicy | null {
  return policy?.perKey === null ? null : featureOption(policy, "breaker");
}
