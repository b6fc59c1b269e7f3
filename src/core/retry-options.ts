import { type Duration, parseDuration } from "./duration.js";
import { UsageError } from "./errors.js";
import { didYouMean } from "./nearest.js";

/**
 * A ready-made policy.
 *
 * - `"user-facing"`: someone is waiting. 5 attempts within 10 minutes.
 * - `"external-api"`: outlasts another service's outage. 10 attempts within 24 hours.
 * - `"heavy"`: each attempt is expensive. 3 attempts, 5 and 30 minutes apart.
 * - `"none"`: one attempt.
 * - `"payment"`: 3 attempts at most, and only for errors known to be transient.
 */
export type RetryPreset = "user-facing" | "external-api" | "heavy" | "none" | "payment";

export interface RetryOptions {
  /** Attempts in all, the first included. Default: 6, and 3 for an error that no rule knows. */
  maxAttempts?: number;
  /**
   * The waits between attempts: a list whose last entry repeats, or a wait that grows by `factor` (default 2)
   * up to `max` (default 1 hour). Default: 5 s, 15 s, 45 s, 2 min, 5 min.
   */
  backoff?: readonly Duration[] | { initial: Duration; factor?: number; max?: Duration };
  /** How far each wait may stray either way, from 0 to 1. Default: 0.25. */
  jitter?: number;
  /** No retry is planned for later than this after the first attempt. Default: 2 hours, or as long as the waits need. */
  deadline?: Duration;
}

export type Backoff = number[] | { initialMs: number; factor: number; maxMs: number };

/** A job's retry options once checked, with every duration in milliseconds. */
export interface CheckedRetryOptions {
  maxAttempts: number | undefined;
  backoff: Backoff | undefined;
  jitter: number | undefined;
  deadlineMs: number | undefined;
}

const mostAttempts = 10_000;
const mostListedWaits = 100;
const defaultMaxWaitMs = 60 * 60 * 1000;

export function checkRetryOptions(option: unknown, what: string): CheckedRetryOptions {
  const example = 'the name of a preset or an object such as { maxAttempts: 5, backoff: ["30s", "2m"] }';
  const { maxAttempts, backoff, jitter, deadline } = fieldsOf(option, what, example, [
    "maxAttempts",
    "backoff",
    "jitter",
    "deadline",
  ]);
  return {
    maxAttempts: checkNumber(maxAttempts, `${what}.maxAttempts`, "whole number", 1, mostAttempts),
    backoff: backoff === undefined ? undefined : checkBackoff(backoff, `${what}.backoff`),
    jitter: checkNumber(jitter, `${what}.jitter`, "number", 0, 1),
    deadlineMs: deadline === undefined ? undefined : checkDeadline(deadline, `${what}.deadline`),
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
  const { initial, factor, max } = fieldsOf(value, what, example, ["initial", "factor", "max"]);
  const initialMs = initial === undefined ? 0 : parseDuration(initial, `${what}.initial`);
  if (initialMs === 0) throw new UsageError(`${what}.initial needs a first wait above 0 to grow from, such as "1s".`);
  const maxMs = max === undefined ? Math.max(initialMs, defaultMaxWaitMs) : parseDuration(max, `${what}.max`);
  if (maxMs < initialMs) throw new UsageError(`${what}.max is shorter than initial. Raise max, or lower initial.`);
  return { initialMs, factor: checkNumber(factor, `${what}.factor`, "number", 1, 100) ?? 2, maxMs };
}

function fieldsOf(value: unknown, what: string, expected: string, known: string[]): Record<string, unknown> {
  if (typeof value !== "object" || value === null || Array.isArray(value)) {
    throw new UsageError(`${what} must be ${expected}, but is ${show(value)}.`);
  }
  const stranger = Object.keys(value).find((key) => !known.includes(key));
  if (stranger !== undefined) throw unknownName(what, "option", stranger, known);
  return { ...value };
}

export function unknownName(what: string, noun: string, name: string, known: string[]): UsageError {
  return new UsageError(
    `${what} has no ${noun} "${name}".${didYouMean(name, known)} The ${noun}s are ${known.join(", ")}.`,
  );
}

function checkNumber(
  value: unknown,
  what: string,
  noun: "number" | "whole number",
  min: number,
  max: number,
): number | undefined {
  if (value === undefined) return undefined;
  const inRange = typeof value === "number" && value >= min && value <= max;
  if (inRange && (noun === "number" || Number.isInteger(value))) return value;
  throw new UsageError(
    `${what} must be a ${noun} from ${min} to ${max.toLocaleString("en-US")}, but is ${show(value)}.`,
  );
}

function show(value: unknown): string {
  if (typeof value === "string") return `"${value}"`;
  if (typeof value === "function") return "a function";
  if (typeof value === "object" && value !== null) return Array.isArray(value) ? "a list" : "an object";
  return String(value);
}
