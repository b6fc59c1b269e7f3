import { HOUR, MAX_DURATION_MS, MINUTE, SECOND } from "../../base/duration.js";
import { readChoice } from "../../base/options.js";
import type { ErrorKind, Failure } from "./job-error.js";
import { type Backoff, checkRetryOptions, type RetryPreset } from "./retry-options.js";

export type { RetryOptions, RetryPreset } from "./retry-options.js";

/** Plain JSON, stored in the database so that a process without the job's code decides the same way. */
export interface RetryPolicy {
  maxAttempts: number;
  /** Attempts in all when the last error is one that no rule knows. */
  maxUnknownAttempts: number;
  backoff: Backoff;
  jitter: number;
  /** Counted from the first failure, so that a long attempt does not use it up. */
  deadlineMs: number;
  /** The job has set its deadline itself, which then counts from the start of the first attempt. */
  ownDeadline?: true;
}

const defaults: RetryPolicy = {
  maxAttempts: 6,
  maxUnknownAttempts: 3,
  backoff: [5 * SECOND, 15 * SECOND, 45 * SECOND, 2 * MINUTE, 5 * MINUTE],
  jitter: 0.25,
  deadlineMs: 2 * HOUR,
};

const presets: Record<RetryPreset, Partial<RetryPolicy>> = {
  "user-facing": { maxAttempts: 5, backoff: [SECOND, 5 * SECOND, 15 * SECOND, MINUTE], deadlineMs: 10 * MINUTE },
  "external-api": {
    maxAttempts: 10,
    backoff: { initialMs: 10 * SECOND, factor: 3, maxMs: 2 * HOUR },
    deadlineMs: 24 * HOUR,
  },
  heavy: { maxAttempts: 3, backoff: [5 * MINUTE, 30 * MINUTE], deadlineMs: 12 * HOUR },
  none: { maxAttempts: 1, maxUnknownAttempts: 1 },
  payment: { maxAttempts: 3, maxUnknownAttempts: 1, backoff: [30 * SECOND, 5 * MINUTE] },
};

/** Checks a job's `retry` option and fills in the defaults. `what` names the option, as in `Job "report": retry`. */
export function resolveRetry(option: unknown, what: string): RetryPolicy {
  if (typeof option === "string") {
    const preset = readChoice(option, what, Object.keys(presets) as RetryPreset[]);
    return structuredClone({ ...defaults, ...presets[preset] });
  }
  const given = checkRetryOptions(option === undefined ? {} : option, what);
  const backoff = given.backoff ?? structuredClone(defaults.backoff);
  // Defaults give way to what the job spells out: every listed wait gets its attempt, and the time that it needs.
  const listedAttempts = Array.isArray(backoff) ? backoff.length + 1 : 0;
  const maxAttempts = given.maxAttempts ?? Math.max(defaults.maxAttempts, listedAttempts);
  return {
    maxAttempts,
    maxUnknownAttempts: given.maxAttempts ?? defaults.maxUnknownAttempts,
    backoff,
    jitter: given.jitter ?? defaults.jitter,
    deadlineMs: given.deadlineMs ?? roomyDeadline(backoff, maxAttempts),
    ...(given.deadlineMs !== null && { ownDeadline: true }),
  };
}

/** The policy does not repeat what it is not sure about: `"none"`, `"payment"` and `maxAttempts: 1`. */
export function isCautious(policy: RetryPolicy): boolean {
  return policy.maxUnknownAttempts === 1;
}

/** Twice the planned waits covers the widest jitter, and the extra hour is for the attempts themselves. */
function roomyDeadline(backoff: Backoff, maxAttempts: number): number {
  let plannedMs = 0;
  for (let attempt = 1; attempt < maxAttempts; attempt++) plannedMs += plannedWait(backoff, attempt);
  const neededMs = Math.ceil((2 * plannedMs) / HOUR + 1) * HOUR;
  return Math.min(Math.max(neededMs, defaults.deadlineMs), MAX_DURATION_MS);
}

function plannedWait(backoff: Backoff, attempt: number): number {
  if (Array.isArray(backoff)) return backoff[Math.min(attempt, backoff.length) - 1] ?? 0;
  // The power overflows to Infinity in time, which the cap absorbs.
  return Math.min(Math.round(backoff.initialMs * backoff.factor ** (attempt - 1)), backoff.maxMs);
}

export interface RetryInput {
  policy: RetryPolicy;
  failure: Pick<Failure, "retryAfterMs" | "overload"> & { kind: ErrorKind };
  /** The attempt that just failed, from 1. */
  attempt: number;
  /** When the deadline began, in epoch milliseconds by the database's clock, like `now`. */
  firstAttemptAt: number;
  now: number;
  /** From 0 to 1. */
  random: number;
}

type RetryDecision =
  { action: "retry"; waitMs: number } | { action: "dead"; reason: "permanent" | "exhausted" | "deadline" };

export function decideRetry(input: RetryInput): RetryDecision {
  const { policy, failure, attempt } = input;
  if (failure.kind === "permanent") return { action: "dead", reason: "permanent" };
  const allowed = failure.kind === "unknown" ? policy.maxUnknownAttempts : policy.maxAttempts;
  if (attempt >= allowed) return { action: "dead", reason: "exhausted" };

  const remainingMs = Math.floor(input.firstAttemptAt + policy.deadlineMs - input.now);
  const neededMs = Math.max(plannedWait(policy.backoff, attempt), Math.ceil(failure.retryAfterMs ?? 0));
  if (neededMs > remainingMs) return { action: "dead", reason: "deadline" };
  // Jitter and overload stretch a wait up to the deadline at most, so chance never costs a job this retry.
  return { action: "retry", waitMs: Math.min(Math.max(backoffWait(input), requestedWait(input)), remainingMs) };
}

/** How far overload can stretch a listed wait. A growing backoff has its own `max`. */
const longestOverloadWaitMs = 15 * MINUTE;

function backoffWait({ policy: { backoff, jitter }, failure, attempt, random }: RetryInput): number {
  const plannedMs = plannedWait(backoff, attempt);
  const capMs = Array.isArray(backoff) ? MAX_DURATION_MS : backoff.maxMs;
  const overloadCapMs = Array.isArray(backoff) ? Math.max(plannedMs, longestOverloadWaitMs) : capMs;
  const baseMs = failure.overload ? Math.min(plannedMs * 2 ** Math.min(attempt, 30), overloadCapMs) : plannedMs;
  // Narrow the range before drawing from it: cutting the draw would line up half of all jobs on the cap.
  const shortestMs = baseMs * (1 - jitter);
  const longestMs = Math.min(baseMs * (1 + jitter), capMs);
  return Math.round(shortestMs + (longestMs - shortestMs) * random);
}

const widestRetryAfterSpreadMs = 30 * SECOND;

/** Jobs that are all told the same time spread out after it, never before. */
function requestedWait({ policy, failure, random }: RetryInput): number {
  const askedMs = failure.retryAfterMs ?? 0;
  return Math.ceil(askedMs + Math.min(askedMs * policy.jitter, widestRetryAfterSpreadMs) * random);
}
