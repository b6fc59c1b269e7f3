import { type Duration, HOUR, MAX_DURATION_MS, MINUTE, parseDuration, SECOND } from "../../base/duration.js";
import { UsageError } from "../../base/errors.js";
import { integer, numberIn, orNull, type Readers, readAll, readChoice, wrong } from "../../base/options.js";
import type { ErrorKind, Failure } from "./job-error.js";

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

type Backoff = number[] | { initialMs: number; factor: number; maxMs: number };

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

const mostListedWaits = 100;
/** How far overload can stretch a listed wait. A growing backoff has its own `max`. */
const longestOverloadWaitMs = 15 * MINUTE;
const widestRetryAfterSpreadMs = 30 * SECOND;

/** These have no defaults here, since each default depends on the other options. */
const readers = {
  maxAttempts: orNull(integer(1, 10_000)),
  backoff: orNull(readBackoff),
  jitter: orNull(numberIn(0, 1)),
  deadline: orNull(readDeadline),
} satisfies Readers<RetryOptions>;

const growthReaders = { initial: orNull(parseDuration), factor: orNull(numberIn(1, 100)), max: orNull(parseDuration) };

/** Checks a job's `retry` option and fills in the defaults. `what` names the option, as in `Job "report": retry`. */
export function resolveRetry(option: unknown, what: string): RetryPolicy {
  if (typeof option === "string") {
    const preset = readChoice(option, what, Object.keys(presets) as RetryPreset[]);
    return structuredClone({ ...defaults, ...presets[preset] });
  }
  requireObject(option, what, 'the name of a preset or an object such as { maxAttempts: 5, backoff: ["30s", "2m"] }');
  const given = readAll(option, what, readers, ".");
  const backoff = given.backoff ?? structuredClone(defaults.backoff);
  // Defaults give way to what the job spells out: every listed wait gets its attempt, and the time that it needs.
  const listedAttempts = Array.isArray(backoff) ? backoff.length + 1 : 0;
  const maxAttempts = given.maxAttempts ?? Math.max(defaults.maxAttempts, listedAttempts);
  return {
    maxAttempts,
    maxUnknownAttempts: given.maxAttempts ?? defaults.maxUnknownAttempts,
    backoff,
    jitter: given.jitter ?? defaults.jitter,
    deadlineMs: given.deadline ?? roomyDeadline(backoff, maxAttempts),
    ...(given.deadline !== null && { ownDeadline: true }),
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

/** The wait after this attempt, without jitter. */
export function plannedWait(backoff: Backoff, attempt: number): number {
  if (Array.isArray(backoff)) return backoff[Math.min(attempt, backoff.length) - 1] ?? 0;
  // The power overflows to Infinity in time, which the cap absorbs.
  return Math.min(Math.round(backoff.initialMs * backoff.factor ** (attempt - 1)), backoff.maxMs);
}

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

/** Jobs that are all told the same time spread out after it, never before. */
function requestedWait({ policy, failure, random }: RetryInput): number {
  const askedMs = failure.retryAfterMs ?? 0;
  return Math.ceil(askedMs + Math.min(askedMs * policy.jitter, widestRetryAfterSpreadMs) * random);
}

function readDeadline(value: unknown, what: string): number {
  const deadlineMs = parseDuration(value, what);
  if (deadlineMs > 0) return deadlineMs;
  throw new UsageError(`${what} is 0, which leaves no time for a retry. Give a longer one, or use retry: "none".`);
}

function readBackoff(value: unknown, what: string): Backoff {
  if (Array.isArray(value)) {
    if (value.length === 0 || value.length > mostListedWaits) {
      throw new UsageError(`${what} lists ${value.length} waits. List 1 to ${mostListedWaits}; the last one repeats.`);
    }
    return Array.from(value, (wait, index) => parseDuration(wait, `${what}[${index}]`));
  }
  requireObject(
    value,
    what,
    'a list such as ["30s", "2m"] or an object such as { initial: "1s", factor: 2, max: "10m" }',
  );
  const { initial, factor, max } = readAll(value, what, growthReaders, ".");
  if (!initial) throw new UsageError(`${what}.initial needs a first wait above 0 to grow from, such as "1s".`);
  const maxMs = max ?? Math.max(initial, HOUR);
  if (maxMs < initial) throw new UsageError(`${what}.max is shorter than initial. Raise max, or lower initial.`);
  return { initialMs: initial, factor: factor ?? 2, maxMs };
}

/** For an option with several forms, so that the message names them all. */
function requireObject(value: unknown, what: string, forms: string): void {
  if (value === undefined || (typeof value === "object" && value !== null && !Array.isArray(value))) return;
  throw wrong(what, forms, value);
}
