/*
 * A hold is a breaker for less or more than one job type: for one key, or for a service. A 429 opens it at once, and a
 * key's `breaker` after its errors in a row. It has no ramp: when a probe succeeds, it is deleted.
 */
import { formatDuration, HOUR, MINUTE, SECOND } from "../../../base/duration.js";
import type { JobKey } from "../../../engine/claim/keys/queries.js";
import { type ServiceScope, serviceOf } from "../../../engine/claim/limits/limits.js";
import { causeLabel } from "../../../engine/job/failure.js";
import type { ErrorClass, Failure, JobError } from "../../../engine/job/job-error.js";
import type { JobPolicy } from "../../../engine/job/job-policy.js";
import { type BreakerPolicy, keyBreakerOf } from "../options.js";
import { isOutage } from "../policy.js";

export type Subject = ServiceScope | (JobKey & { kind: "key" });

export interface Hold {
  /** When it began to hold jobs. Until then, the time of its first error. */
  since: number;
  /** When a probe may start. */
  until: number;
  /** Since when people should know of it. */
  alarmAt: number | null;
  /** While it is `counting`, it holds nothing. The others are the source of its row. */
  phase: "counting" | "rate-limit" | "breaker";
  /** Tells this run of errors from the next, which follows a success. */
  firstErrorAt: number;
  /** The errors that count toward a breaker. */
  errors: number;
  failedProbes: number;
  /** The length of the wait that ends at `until`. */
  waitMs: number;
  /** No message is kept, since it may be a customer's. An alert reads it from the job. */
  latest: { jobId: string; label: string; class: ErrorClass };
  classes: ErrorClass[];
  /** The latest failed probes, which may have lost their priority. */
  lowered: string[];
}

export interface Failed {
  job: { id: string; startedAt: number };
  failure: Failure;
}

const LONGEST_WAIT_MS = HOUR;
const LONGEST_BACKOFF_MS = 5 * MINUTE;
/** Also under a Retry-After, so that one which keeps proving too short cannot make a tight loop. */
const SHORTEST_WAIT_MS = 100;
/** A 429 is routine. People hear of it once its hold reaches further than this with no success. */
const ROUTINE_MS = 5 * MINUTE;
/** Under a real rate limit some job must begin each hold, so one or two say nothing against a job. */
const MOST_HOLDS_BEGUN = 5;
const MOST_LOWERED = 50;

export function isRefusal(error: JobError): boolean {
  return error.class === "rate-limit";
}

/** Whose hold an error counts for. Null if it is left to the job type's breaker, or to the job. */
export function holderOf(error: JobError, policy: JobPolicy | undefined): Subject["kind"] | null {
  if (isRefusal(error) && serviceOf(policy)) return "service";
  if (policy === undefined || policy.perKey === null) return null;
  return isRefusal(error) || (isOutage(error) && keyBreakerOf(policy)) ? "key" : null;
}

export function isHolding(hold: Hold | undefined): hold is Hold & { phase: "rate-limit" | "breaker" } {
  return hold !== undefined && hold.phase !== "counting";
}

/** Whether an attempt started after the wait. Neither edge would do: a claim may overlap an error, or read its clock early. */
export function isProbe(hold: Hold | undefined, startedAt: number): boolean {
  return isHolding(hold) && startedAt >= hold.until - Math.min(hold.waitMs / 2, SECOND);
}

/** A job that was under way when the hold began may still succeed, and proves nothing. */
export function isEndedBy(hold: Hold, success: { startedAt: number }): boolean {
  return !isHolding(hold) || isProbe(hold, success.startedAt);
}

/** Its 429s are its own: they hold no other job, and its retry policy applies. */
export function beginsTooMany(holdsBegun: number): boolean {
  return holdsBegun > MOST_HOLDS_BEGUN;
}

/** Takes in errors that are recorded together. There must be one at least. */
export function afterFailures(
  before: Hold | undefined,
  failed: readonly Failed[],
  breaker: BreakerPolicy | null,
  now: number,
): Hold {
  const { job, failure } = failed.at(-1) as Failed;
  const refusals = failed.filter((each) => isRefusal(each.failure.error));
  const errors = (before?.errors ?? 0) + failed.length - refusals.length;
  const tripped = breaker !== null && (errors >= breaker.after || before?.phase === "breaker");
  const known = {
    firstErrorAt: before?.firstErrorAt ?? now,
    errors,
    latest: { jobId: job.id, label: causeLabel(failure.error), class: failure.error.class },
    classes: [...new Set([...(before?.classes ?? []), ...failed.map((each) => each.failure.error.class)])],
  };
  const holding = tripped ? failed : refusals;
  if (holding.length === 0) {
    const counting = { since: now, until: now, alarmAt: null, failedProbes: 0, waitMs: 0, lowered: [] };
    return { phase: "counting", ...counting, ...before, ...known, ...(isHolding(before) && { latest: before.latest }) };
  }

  const probes = holding.filter((each) => isProbe(before, each.job.startedAt)).map((each) => each.job.id);
  const failedProbes = (before?.failedProbes ?? 0) + Number(probes.length > 0);
  const waitMs = Math.max(...holding.map((each) => waitAfter(each.failure, failedProbes, tripped ? breaker : null)));
  const wait = before && before.until > now + waitMs ? before : { until: now + waitMs, waitMs };
  const since = isHolding(before) ? before.since : now;
  return {
    ...known,
    phase: tripped ? "breaker" : "rate-limit",
    since,
    until: wait.until,
    waitMs: wait.waitMs,
    alarmAt: before?.alarmAt ?? (tripped || wait.until - since > ROUTINE_MS ? now : null),
    failedProbes,
    lowered: [...new Set([...(before?.lowered ?? []), ...probes])].slice(-MOST_LOWERED),
  };
}

function waitAfter({ retryAfterMs }: Failure, failedProbes: number, open: BreakerPolicy | null): number {
  const backoffMs = Math.min((retryAfterMs ? SHORTEST_WAIT_MS : SECOND) * 2 ** failedProbes, LONGEST_BACKOFF_MS);
  return Math.max(Math.min(Math.ceil(retryAfterMs ?? 0), LONGEST_WAIT_MS), open?.probeEveryMs ?? backoffMs);
}

/** Whether the error is part of what the hold waits out, and so not the job's to pay for. */
export function covers(hold: Hold, error: JobError): boolean {
  return hold.phase === "breaker" || isRefusal(error);
}

export function reasonOf({ phase, latest, waitMs }: Hold): string | null {
  if (phase === "counting") return null;
  const wait = formatDuration(waitMs);
  return phase === "breaker"
    ? `Its jobs keep failing with ${latest.label}. One job tries every ${wait}, and the others follow once it succeeds.`
    : `A job was refused with ${latest.label}. After a wait of ${wait} one job tries, and the others follow once it succeeds.`;
}
