import { addFailures, type Tally } from "../../alerts/incidents/incident.js";
import { formatDuration } from "../../base/duration.js";
import { counted } from "../../base/phrases.js";
import { cut } from "../../base/text.js";
import type { Limit } from "../../engine/claim/limits/limits.js";
import { causeLabel } from "../../engine/job/failure.js";
import type { ErrorClass, Failure, JobError } from "../../engine/job/job-error.js";
import type { BreakerPolicy } from "./options.js";

/** One kind of error in an outage, with the latest example of it. */
export interface Cause extends Pick<JobError, "class" | "message" | "step"> {
  /** Such as "auth (HTTP 401)". */
  label: string;
  count: number;
}

/** The errors in a row so far, or those that opened the breaker and all since. */
interface Outage {
  /** What people should hear of. A probe that fails in a known way is no news, and is left out. */
  tally: Tally;
  /** The latest comes last. */
  causes: Cause[];
  /** The job of the latest error. A wait is a success if it gets past where that one failed. */
  jobId?: string | undefined;
}

/** `withdrawn` means that the job type no longer has the option. */
export type Closing = "recovered" | "resumed" | "withdrawn";

interface ClosedBreaker {
  phase: "closed";
  outage: Outage | null;
  /** The job type's latest success as it stood at the latest error. */
  lastSuccessAt: number | null;
  closing: Closing | null;
}

export interface TrippedBreaker {
  phase: "open" | "ramping";
  outage: Outage;
  openedAt: number;
  /** The successes that count from here on: those of jobs that start after an error, or end after a step of the ramp. */
  countFrom: number;
  cap: number;
  probeEveryMs: number;
}

export type Breaker = ClosedBreaker | TrippedBreaker;

interface Recovery {
  /** Since `countFrom`. Counting may stop at the breaker's cap. */
  successes: number;
  /** Some job of the type is running or due. */
  busy: boolean;
  /** The most jobs of the type that could run at once without the breaker. */
  fullCap: number;
}

/** What a breaker remembers of a job that has failed while it was not closed. */
export interface RefundedJob {
  /** How often it has failed again although another job of its type had succeeded in between. */
  relapses: number;
  /** The job type's latest success as it stood at this job's latest failure. */
  lastSuccessAt: number | null;
}

const OUTAGE_CLASSES: readonly ErrorClass[] = ["timeout", "network", "unavailable", "rate-limit", "auth", "quota"];
const MAX_CAUSES = 10;
const MAX_MESSAGE_CHARS = 500;
/** One relapse can be a service that came back and fell over again. */
const RELAPSES_AT_FAULT = 2;

export function isOutage(error: JobError): boolean {
  return OUTAGE_CLASSES.includes(error.class);
}

/** Whether an attempt that started then was a probe, and not one that was under way at the latest error. */
export function isProbe(breaker: Breaker | undefined, startedAt: number): boolean {
  return breaker?.phase === "open" && startedAt >= breaker.countFrom;
}

export function closedBreaker(closing: Closing | null): ClosedBreaker {
  return { phase: "closed", outage: null, lastSuccessAt: null, closing };
}

interface Reading {
  now: number;
  lastSuccessAt: number | null;
  /** The job of the last of the new errors. */
  jobId?: string | undefined;
  /** A wait has got past the error before them. */
  passed?: boolean;
}

/** Takes in outage errors that are recorded together. */
export function afterErrors(
  breaker: Breaker,
  errors: readonly JobError[],
  { after, probeEveryMs }: BreakerPolicy,
  { now, lastSuccessAt, jobId, passed }: Reading,
): Breaker {
  if (errors.length === 0) return breaker;
  const opened = { phase: "open", countFrom: now, cap: 1, probeEveryMs } as const;
  if (breaker.phase !== "closed") {
    const known = breaker.phase === "open" ? breaker.outage.tally.classes : [];
    const news = errors.filter((error) => !known.includes(error.class));
    return { ...breaker, ...opened, outage: { ...widen(breaker.outage, errors, news, now), jobId } };
  }
  const before = passed || succeededSince(breaker.lastSuccessAt, lastSuccessAt) ? null : breaker.outage;
  const empty: Outage = { tally: { count: 0, firstAt: now, lastAt: now, classes: [] }, causes: [] };
  const outage = { ...widen(before ?? empty, errors, errors, now), jobId };
  return outage.tally.count < after ? { ...breaker, outage, lastSuccessAt } : { ...opened, outage, openedAt: now };
}

/** Compares two readings of the latest success. Times of errors would not do: both can fall into one millisecond. */
export function succeededSince(earlier: number | null, latest: number | null): boolean {
  return latest !== null && latest !== earlier;
}

function widen(outage: Outage, errors: readonly JobError[], news: readonly JobError[], at: number): Outage {
  let { causes } = outage;
  for (const error of errors) {
    const label = causeLabel(error);
    const count = (causes.find((cause) => cause.label === label)?.count ?? 0) + 1;
    const message = cut(error.message, MAX_MESSAGE_CHARS);
    const latest = { label, count, class: error.class, message, step: error.step };
    causes = [...causes.filter((cause) => cause.label !== label), latest].slice(-MAX_CAUSES);
  }
  const failures = news.map((error) => ({ at, errorClass: error.class }));
  return { tally: addFailures(outage.tally, failures), causes };
}

/** Returns the same object when nothing changes. */
export function afterSuccesses(
  breaker: TrippedBreaker,
  { successes, busy, fullCap }: Recovery,
  policy: BreakerPolicy | null,
  now: number,
): Breaker {
  if (!policy) return closedBreaker("withdrawn");
  const stepDone = successes >= breaker.cap;
  if (breaker.phase === "open" && !stepDone) {
    return policy.probeEveryMs === breaker.probeEveryMs ? breaker : { ...breaker, probeEveryMs: policy.probeEveryMs };
  }
  // With nothing left to ramp up, waiting for more successes would keep a quiet job type's incident open for days.
  if (!busy) return closedBreaker("recovered");
  if (!stepDone) return breaker;
  if (breaker.phase === "open") return { ...breaker, phase: "ramping", countFrom: now };
  const cap = breaker.cap * 2;
  return cap >= fullCap ? closedBreaker("recovered") : { ...breaker, cap, countFrom: now };
}

export function topCause({ causes }: Outage): Cause {
  return causes.reduce((top, cause) => (cause.count >= top.count ? cause : top));
}

/** What the claim enforces for a breaker that is not closed. */
export function limitOf(name: string, breaker: TrippedBreaker): Limit {
  const { phase, cap, probeEveryMs, openedAt, outage } = breaker;
  const { label } = topCause(outage);
  const reason =
    phase === "open"
      ? `Jobs keep failing with ${label}. One job tries every ${formatDuration(probeEveryMs)}, and the others follow once it succeeds.`
      : `Jobs succeed again after failing with ${label}. ${counted(cap, "job")} may run at once, and that doubles as they succeed.`;
  const everyMs = phase === "open" ? probeEveryMs : null;
  return {
    kind: "job",
    name,
    source: "breaker",
    cap,
    everyMs,
    since: openedAt,
    until: null,
    actor: null,
    reason,
    state: null,
  };
}

/** Whether the claim has to hear of a change. Setting a limit restarts the wait for a probe, in every worker. */
export function limitChanged(before: Breaker, after: TrippedBreaker): boolean {
  return before.phase !== after.phase || before.cap !== after.cap || before.probeEveryMs !== after.probeEveryMs;
}

/** With `passed`, a wait has got past the job's failure before this one. */
export function afterFailure(
  before: RefundedJob | undefined,
  lastSuccessAt: number | null,
  passed = false,
): RefundedJob {
  if (!before) return { relapses: 0, lastSuccessAt };
  const relapsed = passed || succeededSince(before.lastSuccessAt, lastSuccessAt);
  return { relapses: before.relapses + Number(relapsed), lastSuccessAt };
}

/** The trouble is this job's own. Its errors say nothing about the service, and it goes by its retry policy. */
export function isAtFault({ relapses }: RefundedJob): boolean {
  return relapses >= RELAPSES_AT_FAULT;
}

/**
 * An attempt that may have taken effect always counts, so that `maxAttempts` bounds how often the effect can happen.
 * A refusal is permanent only until someone mends the account. Any other permanent error forbids another attempt.
 */
export function mayBeRefunded({ error, effectUnknown }: Failure): boolean {
  if (effectUnknown) return false;
  return error.kind !== "permanent" || error.class === "auth" || error.class === "quota";
}
