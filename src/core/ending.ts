import { ALONE_RANK } from "./claim.js";
import { HOUR } from "./duration.js";
import type { Failure, JobError } from "./job-error.js";
import type { DeadReason, FinishedState, Outcome } from "./job-view.js";
import { decideRetry, type RetryPolicy } from "./retry-policy.js";

/** How an attempt ended, other than by success. */
export type Report =
  /** `review` asks for a person whatever the retry policy says. */
  | { outcome: "failed" | "timed-out" | "lost"; failure: Failure; review?: boolean }
  /** `cause` is set when the job did not choose to wait. */
  | { outcome: "snoozed"; waitMs: number; cause?: JobError }
  | { outcome: "dismissed" | "cancelled"; note: string | null }
  /** Handed back by a worker that is stopping. */
  | { outcome: "interrupted" }
  | { outcome: "restarted" }
  /** Claimed, but its handler was never called. */
  | { outcome: "unstarted" };

export interface RunningJob {
  priority: number;
  rank: number;
  runAt: number;
  attempts: number;
  crashes: number;
  firstAttemptAt: number;
  startedAt: number;
  /** An `atMostOnce` step that has started and is not known to have ended. */
  stepInDoubt: string | null;
}

/** What an open breaker does for a job that has failed. */
export interface Sparing {
  /** It takes the blame. Otherwise the retry policy applies. */
  excused: boolean;
  /** The job goes back no higher than this. */
  behindRank?: number;
}

interface Circumstances {
  now: number;
  /** From 0 to 1. */
  random: number;
  /** How long a pause or a breaker kept this attempt from starting. */
  heldMs: number;
  sparing?: Sparing;
}

export interface Requeue {
  state: "queued";
  runAt: number;
  rank: number;
  attempts: number;
  crashes: number;
  firstAttemptAt: number | null;
}

export interface Finish {
  state: Exclude<FinishedState, "succeeded">;
  deadReason: DeadReason | null;
  note: string | null;
}

export interface Ending {
  /** What goes into the history; null when nothing ran. */
  attempt: { outcome: Outcome; error: JobError | null } | null;
  next: Requeue | Finish;
}

/** No deadline bounds a spared job's wait, so an absurd Retry-After would otherwise park it unseen. */
const LONGEST_SPARED_WAIT_MS = HOUR;

/** The one decision on what becomes of a job after an attempt, whether its worker, a watchdog or a person ends it. */
export function decideEnding(
  running: RunningJob,
  report: Report,
  policy: RetryPolicy,
  { now, random, heldMs, sparing }: Circumstances,
): Ending {
  // A job that keeps its `runAt` is given the held time when a later attempt ends, and must not get it twice.
  const waitsAnew = report.outcome === "snoozed" || "failure" in report;
  const job = waitsAnew ? { ...running, firstAttemptAt: running.firstAttemptAt + heldMs } : running;
  switch (report.outcome) {
    case "unstarted":
      return { attempt: null, next: refunded(job, job.runAt, 0) };
    case "dismissed":
    case "cancelled":
      return {
        attempt: { outcome: report.outcome, error: null },
        next: { state: report.outcome, deadReason: null, note: report.note },
      };
    case "snoozed":
      return unlessInDoubt(
        job,
        "snoozed",
        report.cause ?? null,
        cleared(refunded(job, now + report.waitMs, report.waitMs), job),
      );
    case "interrupted":
      return unlessInDoubt(job, "interrupted", null, refunded(job, job.runAt, 0));
    case "restarted":
      return unlessInDoubt(job, "interrupted", null, queued(job, job.runAt));
    default: {
      const { failure, outcome } = report;
      if (report.review) return unlessInDoubt(job, outcome, failure.error, dead("review"));
      if (sparing?.excused)
        return unlessInDoubt(job, outcome, failure.error, behind(spared(job, failure, now), sparing));
      const decision = decideRetry({
        policy,
        failure: { ...failure, kind: failure.error.kind },
        attempt: job.attempts,
        firstAttemptAt: job.firstAttemptAt,
        now,
        random,
      });
      if (decision.action === "dead") return unlessInDoubt(job, outcome, failure.error, dead(decision.reason));
      const retry = queued(job, now + decision.waitMs);
      if (outcome === "lost") return unlessInDoubt(job, outcome, failure.error, afterCrash(retry, policy));
      return unlessInDoubt(
        job,
        outcome,
        failure.error,
        behind(outcome === "failed" ? cleared(retry, job) : retry, sparing),
      );
    }
  }
}

function queued(job: RunningJob, runAt: number): Requeue {
  const { rank, attempts, crashes, firstAttemptAt } = job;
  return { state: "queued", runAt, rank, attempts, crashes, firstAttemptAt };
}

/** Gives the attempt back. Time that the job chose to wait does not count toward its retry deadline either. */
function refunded(job: RunningJob, runAt: number, waitedMs: number): Requeue {
  const attempts = job.attempts - 1;
  return { ...queued(job, runAt), attempts, firstAttemptAt: attempts === 0 ? null : job.firstAttemptAt + waitedMs };
}

/** Neither the attempt nor its time counts. The breaker spaces out the next one, so only a Retry-After is waited for. */
function spared(job: RunningJob, { retryAfterMs }: Failure, now: number): Requeue {
  const runAt = now + Math.min(Math.ceil(retryAfterMs ?? 0), LONGEST_SPARED_WAIT_MS);
  return cleared(refunded(job, runAt, runAt - job.startedAt), job);
}

function behind(retry: Requeue, sparing: Sparing | undefined): Requeue {
  return { ...retry, rank: Math.min(retry.rank, sparing?.behindRank ?? retry.rank) };
}

/** A crash does not say which job caused it. After a second one, or before its last attempt, a job runs alone. */
function afterCrash(retry: Requeue, policy: RetryPolicy): Requeue {
  const crashes = retry.crashes + 1;
  const alone = crashes >= 2 || retry.attempts + 1 >= policy.maxAttempts;
  return { ...retry, crashes, rank: alone ? ALONE_RANK : retry.rank };
}

/** A handler that ended by itself did not crash its worker, so its next attempt need not hold other jobs up. */
function cleared(retry: Requeue, job: RunningJob): Requeue {
  return retry.rank === ALONE_RANK ? { ...retry, rank: job.priority } : retry;
}

function dead(deadReason: DeadReason): Finish {
  return { state: "dead", deadReason, note: null };
}

function unlessInDoubt(job: RunningJob, outcome: Outcome, error: JobError | null, next: Requeue | Finish): Ending {
  const step = job.stepInDoubt;
  if (step === null) return { attempt: { outcome, error }, next };
  const cause = error ?? ownError("StepInDoubt", `The attempt was ${outcome} while "${step}" was under way.`, "other");
  return { attempt: { outcome, error: { ...cause, step } }, next: dead("review") };
}

function ownError(type: string, message: string, errorClass: JobError["class"]): JobError {
  return { kind: "transient", class: errorClass, type, message, code: null, step: null, stack: null, causes: [] };
}

/** A failure that jobwarden found itself, with nothing thrown: a lost worker or a timeout. */
export function ownFailure(type: string, message: string, errorClass: JobError["class"], step: string | null): Failure {
  const error = { ...ownError(type, message, errorClass), step };
  return { error, retryAfterMs: null, overload: false, effectUnknown: true };
}
