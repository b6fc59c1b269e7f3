import type { Duration } from "./duration.js";
import { duration, integer, orElse, type Readers, readAll } from "./options.js";

/** A rate limit that all processes share, such as `{ limit: 5, per: "1s" }`. */
export interface RateOptions {
  /** How many may go in each `per`. */
  limit: number;
  /** The period of `limit`. */
  per: Duration;
  /** How many may go at once after a quiet time. Default 1, so that they are evenly spaced. */
  burst?: number;
}

export interface Rate {
  limit: number;
  perMs: number;
  burst: number;
}

/** A bucket is stored as one number: the time at which it was, or will be, empty. */
export interface Bucket {
  everyMs: number;
  capacity: number;
}

/** A timer or a claim that comes this late loses no token, so that high rates are reached. */
const LATENESS_MS = 25;
const MAX_RATE = 1_000_000_000;

const readers = {
  limit: integer(1, MAX_RATE),
  per: duration(1),
  burst: orElse(1, integer(1, MAX_RATE)),
} satisfies Readers<RateOptions>;

export function readRate(value: unknown, what: string): Rate {
  const { limit, per, burst } = readAll(value, what, readers, ".");
  return { limit, perMs: per, burst };
}

export function bucketOf({ limit, perMs, burst }: Rate): Bucket {
  const everyMs = perMs / limit;
  return { everyMs, capacity: burst + LATENESS_MS / everyMs };
}

/** A bucket that has never been used is full. So is one from the future: the database's clock was set back. */
export function tokensIn({ everyMs, capacity }: Bucket, emptyAt: number | null, now: number): number {
  return emptyAt === null || emptyAt > now ? capacity : Math.min(capacity, (now - emptyAt) / everyMs);
}
