import { type Duration, HOUR, parseDuration } from "../../base/duration.js";
import { UsageError } from "../../base/errors.js";
import { optional, readInteger, readNumber, readOptions, wrong } from "../../base/options.js";

/**
 * A ready-made policy.
 *
 * - `"user-facing"`: someone is waiting. 5 attempts within 10 minutes.
 * - `"external-api"`: outlasts another service's outage. 10 attempts within 24 hours.
 * - `"heavy"`: each attempt is expensive. 3 attempts, 5 and 30 minutes apart.
 * - `"none"`: one attempt. If it is cut off, even by a deploy, the job waits for a person.
 * - `"payment"`: 3 attempts at most, and only for errors known to be transient. An attempt that may have taken effect
 *   waits for a person, unless its code has read its idempotency key.
 */
export type RetryPreset = "user-facing" | "external-api" | "heavy" | "none" | "payment";

/** How often and how soon a job's failed attempt is retried. */
export interface RetryOptions {
  /** Attempts in all, the first included. Default: 6, and 3 for an error that no rule knows. */
  maxAttempts?: number;
  /**
   * The waits between attempts: a list whose last entry repeats, or a wait that grows.
   * Default: 5 s, 15 s, 45 s, 2 min, 5 min.
   */
  backoff?:
    | readonly Duration[]
    | {
        /** The first wait. */
        initial: Duration;
        /** Each wait is so many times the one before. Default 2. */
        factor?: number;
        /** The longest wait. Default 1 h, or `initial` if that is longer. */
        max?: Duration;
      };
  /** How far each wait may stray either way, from 0 to 1. Default: 0.25. */
  jitter?: number;
  /**
   * No retry is planned for later than this after the first attempt started.
   * Default: 2 hours from the first failure, or as long as the waits need.
   */
  deadline?: Duration;
}

export type Backoff = number[] | { initialMs: number; factor: number; maxMs: number };

/** A job's retry options once checked, with every duration in milliseconds. */
interface CheckedRetryOptions {
  maxAttempts: number | null;
  backoff: Backoff | null;
  jitter: number | null;
  deadlineMs: number | null;
}

const mostAttempts = 10_000;
const mostListedWaits = 100;
const defaultMaxWaitMs = HOUR;

export function checkRetryOptions(option: unknown, what: string): CheckedRetryOptions {
  const example = 'the name of a preset or an object such as { maxAttempts: 5, backoff: ["30s", "2m"] }';
  const { maxAttempts, backoff, jitter, deadline } = fieldsOf(option, what, example, [
    "maxAttempts",
    "backoff",
    "jitter",
    "deadline",
  ]);
  return {
    maxAttempts: optional(maxAttempts, (value) => readInteger(value, `${what}.maxAttempts`, 1, mostAttempts)),
    backoff: optional(backoff, (value) => checkBackoff(value, `${what}.backoff`)),
    jitter: optional(jitter, (value) => readNumber(value, `${what}.jitter`, 0, 1)),
    deadlineMs: optional(deadline, (value) => checkDeadline(value, `${what}.deadline`)),
  };
}

function checkDeadline(value: unknown, what: string): number {
  const deadlineMs = parseDuration(value, what);
  if (deadlineMs > 0) return deadlineMs;
  throw new UsageError(`${what} is 0, which leaves no time for a retry. Give a longer one, or use retry: "none".`);
}

function checkBackoff(value: unknown, what: string): Backoff {
  if (Array.isArray(value)) {
    if (value.length === 0 || value.length > mostListedWaits) {
      throw new UsageError(`${what} lists ${value.length} waits. List 1 to ${mostListedWaits}; the last one repeats.`);
    }
    return Array.from(value, (wait, index) => parseDuration(wait, `${what}[${index}]`));
  }
  const example = 'a list such as ["30s", "2m"] or an object such as { initial: "1s", factor: 2, max: "10m" }';
  const { initial, factor = 2, max } = fieldsOf(value, what, example, ["initial", "factor", "max"]);
  const initialMs = initial === undefined ? 0 : parseDuration(initial, `${what}.initial`);
  if (initialMs === 0) throw new UsageError(`${what}.initial needs a first wait above 0 to grow from, such as "1s".`);
  const maxMs = max === undefined ? Math.max(initialMs, defaultMaxWaitMs) : parseDuration(max, `${what}.max`);
  if (maxMs < initialMs) throw new UsageError(`${what}.max is shorter than initial. Raise max, or lower initial.`);
  return { initialMs, factor: readNumber(factor, `${what}.factor`, 1, 100), maxMs };
}

function fieldsOf(value: unknown, what: string, expected: string, known: string[]): Record<string, unknown> {
  if (typeof value !== "object" || value === null || Array.isArray(value)) throw wrong(what, expected, value);
  return readOptions(value, what, known);
}
