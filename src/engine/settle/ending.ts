import { HOUR } from "../../base/duration.js";
import { ALONE_RANK } from "../claim/claim.js";
import { causeLabel } from "../job/failure.js";
import type { Failure, JobError } from "../job/job-error.js";
import type { OnStuck } from "../job/job-policy.js";
import type { DeadReason, FinishedState, Outcome } from "../job/job-view.js";
import { decideRetry, isCautious, type RetryPolicy } from "../job/retry-policy.js";

/** No deadline bounds a refunded job's wait, so an absurd Retry-After would otherwise park it unseen. */
const LONGEST_REFUNDED_WAIT_MS = HOUR;

/** With this many hand-backs in a row that got no further, the job needs longer than its workers live. */
const MOST_HAND_BACKS = 3;

/** What a watchdog or a person has to assume. */
const UNSEEN: Conduct = { advanced: false, keyed: false, step: null };

/** How an attempt ended, other than by success. */
export type Report =
  /** `review` asks for a person whatever the retry policy says. `cutOff` marks the job's hard timeout. `wait` is the wait that has failed. */
  | {
      outcome: "failed" | "timed-out" | "lost";
      failure: Failure;
      review?: boolean;
      cutOff?: boolean;
      wait?: FailedWait | undefined;
      /** A call of `runMany` with this many inputs has failed as a whole, and any of them may be the cause. */
      sharedBy?: number;
    }
  /** `waits` are the steps that it waits at. */
  | { outcome: "suspended"; waits: string[] }
  /** `cause` is set when the job did not choose to wait. */
  | { outcome: "snoozed"; waitMs: number; cause?: JobError }
  | { outcome: "dismissed" | "cancelled"; note: string | null }
  /** Handed back by a worker that is stopping. */
  | { outcome: "interrupted" }
  | { outcome: "restarted" }
  /** Claimed, but its handler was never called. */
  | { outcome: "unstarted" };

interface FailedWait {
  step: string;
  deadReason: DeadReason;
}

export type FailureReport = Extract<Report, { failure: Failure }>;

export interface RunningJob {
  priority: number;
  rank: number;
  runAt: number;
  attempts: number;
  crashes: number;
  /** When its retry deadline began. Waits that do not count move it on. */
  firstAttemptAt: number;
  /** An earlier attempt has failed, and has counted. */
  hasFailed: boolean;
  /** How often in a row it has been handed back with no new step or checkpoint. */
  handBacks: number;
  startedAt: number;
  /** An `atMostOnce` step that has started and is not known to have ended. */
  stepInDoubt: string | null;
}

/** What a feature grants a job whose failure is not its own fault, as in the outage of a service. */
export interface Refund {
  /** The attempt is given back. Otherwise it counts, and the retry policy applies. */
  attempt: boolean;
  /** The job goes back no higher than this. */
  behindRank?: number;
  /** The feature's hold waits out a Retry-After, so the job need not, and goes when the hold is lifted. */
  held?: boolean;
}

/** What an attempt's own worker has seen of its handler. */
export interface Conduct {
  /** It has finished a step or saved a new checkpoint. */
  advanced: boolean;
  /** The code that failed or was cut off had read its idempotency key. */
  keyed: boolean;
  step: string | null;
}

interface Circumstances {
  now: number;
  /** From 0 to 1. */
  random: number;
  /** How long a hold, such as a pause, kept this attempt from starting. */
  heldMs: number;
  /** For a suspension: when the job runs again unless it is woken. */
  wakeAt?: number | undefined;
  refund?: Refund;
  conduct?: Conduct;
  onStuck?: OnStuck;
  /** The failure may be that of another input in the job's call. */
  mayBeBlameless?: boolean;
}

export interface Requeue extends Omit<RunningJob, "priority" | "firstAttemptAt" | "startedAt" | "stepInDoubt"> {
  state: "queued";
  firstAttemptAt: number | null;
  suspended?: boolean;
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
  /** The job goes back to be tried in a smaller call. */
  splits?: true;
}

/** The one decision on what becomes of a job after an attempt, whether its worker, a watchdog or a person ends it. */
export function decideEnding(
  running: RunningJob,
  report: Report,
  policy: RetryPolicy,
  circumstances: Circumstances,
): Ending {
  const { now, heldMs } = circumstances;
  // A job that keeps its `runAt` is given the held time when a later attempt ends, and must not get it twice.
  const waitsAnew = report.outcome === "snoozed" || "failure" in report;
  const job = waitsAnew ? { ...running, firstAttemptAt: running.firstAttemptAt + heldMs } : running;
  switch (report.outcome) {
    case "unstarted":
      return { attempt: null, next: { ...refunded(job, job.runAt, 0), handBacks: job.handBacks } };
    case "dismissed":
    case "cancelled":
      return {
        attempt: { outcome: report.outcome, error: null },
        next: { state: report.outcome, deadReason: null, note: report.note },
      };
    case "snoozed": {
      const next = cleared(refunded(job, now + report.waitMs, report.waitMs), job);
      return unlessInDoubt(job, "snoozed", report.cause ?? null, next);
    }
    case "suspended": {
      // The retry deadline begins anew, since the wait may be longer than any.
      const back = {
        ...refunded(job, circumstances.wakeAt ?? now, 0),
        firstAttemptAt: null,
        hasFailed: false,
        suspended: true,
      };
      return unlessInDoubt(job, "suspended", null, cleared(back, job));
    }
    case "interrupted":
      return handedBack(job, policy, circumstances);
    case "restarted":
      return unlessInDoubt(job, "interrupted", null, queued(job, job.runAt));
    default: {
      const next = afterFailure(job, report, policy, circumstances);
      const split = circumstances.mayBeBlameless && splitEnding(running, report, next, circumstances);
      return split || unlessInDoubt(job, report.outcome, report.failure.error, next);
    }
  }
}

/** Null if `next` stands: a person has to look, or the error is not about an input, or the job has a retry left. */
function splitEnding(
  job: RunningJob,
  { outcome, failure: { error }, sharedBy = 1 }: FailureReport,
  next: Requeue | Finish,
  { now }: Circumstances,
): Ending | null {
  if (next.state !== "queued" && next.deadReason === "review") return null;
  const back = { next: refunded(job, job.runAt, now - job.startedAt), splits: true } as const;
  if (outcome === "lost") return { attempt: { outcome, error }, ...back };
  if (next.state === "queued" || error.kind === "transient") return null;
  return { attempt: { outcome: "snoozed", error: splitNote(error, sharedBy) }, ...back };
}

/** What the history of each job keeps. The message itself may quote the input of another. */
function splitNote(error: JobError, sharedBy: number): JobError {
  const message =
    `A call with ${sharedBy.toLocaleString("en")} inputs failed with ${causeLabel(error)}. ` +
    "They are tried in smaller calls, and this attempt does not count.";
  return { ...error, message, stack: null, causes: [] };
}

function handedBack(job: RunningJob, policy: RetryPolicy, { conduct = UNSEEN, onStuck }: Circumstances): Ending {
  const stopFor = (reason: DeadReason, type: string, message: string): Ending => ({
    attempt: { outcome: "interrupted", error: { ...ownError(type, message, "other"), step: conduct.step } },
    next: dead(reason),
  });
  const handBacks = conduct.advanced ? 0 : job.handBacks + 1;
  const back = { ...refunded(job, job.runAt, 0), handBacks };
  if (job.stepInDoubt !== null) return unlessInDoubt(job, "interrupted", null, back);
  if ((isCautious(policy) || onStuck === "review") && !isSafeToRepeat(policy, conduct)) {
    const message = "Its worker stopped while the job was running, so it is unknown whether the job took effect.";
    return stopFor("review", "Interrupted", message);
  }
  if (handBacks < MOST_HAND_BACKS) return { attempt: { outcome: "interrupted", error: null }, next: back };
  const message =
    `The job does not fit into the time that its workers have: it was handed back ${MOST_HAND_BACKS} times in a row ` +
    "with no new step or checkpoint. Split it into steps, save checkpoints, or raise the stop timeout or the time limit.";
  return stopFor("exhausted", "DoesNotFit", message);
}

function afterFailure(
  running: RunningJob,
  report: FailureReport,
  policy: RetryPolicy,
  circumstances: Circumstances,
): Requeue | Finish {
  const { now, random, refund } = circumstances;
  const { failure, outcome } = report;
  if (report.wait) return dead(report.wait.deadReason);
  if (report.review || needsReview(report, policy, circumstances)) return dead("review");
  if (refund?.attempt) return behind(refundedFailure(running, refund.held ? null : failure.retryAfterMs, now), refund);
  const firstAttemptAt = running.hasFailed || policy.ownDeadline ? running.firstAttemptAt : now;
  const job = { ...running, firstAttemptAt, hasFailed: true };
  const decision = decideRetry({
    policy,
    failure: { ...failure, kind: failure.error.kind },
    attempt: job.attempts,
    firstAttemptAt,
    now,
    random,
  });
  if (decision.action === "dead") return dead(decision.reason);
  const retry = queued(job, now + decision.waitMs);
  if (outcome === "lost") return afterCrash(retry, policy);
  return behind(outcome === "failed" ? cleared(retry, job) : retry, refund);
}

/** Only a transient error is in question: a cautious policy retries no other, so those reach a person anyway. */
function needsReview(
  { failure, cutOff }: FailureReport,
  policy: RetryPolicy,
  { conduct = UNSEEN, onStuck }: Circumstances,
): boolean {
  if (!failure.effectUnknown || failure.error.kind !== "transient" || isSafeToRepeat(policy, conduct)) return false;
  return isCautious(policy) || (onStuck === "review" && cutOff === true);
}

/** An idempotency key makes a repeat harmless. A job with one attempt is still not repeated. */
function isSafeToRepeat(policy: RetryPolicy, { keyed }: Conduct): boolean {
  return keyed && policy.maxAttempts > 1;
}

function queued(job: RunningJob, runAt: number): Requeue {
  const { rank, attempts, crashes, firstAttemptAt, hasFailed } = job;
  return { state: "queued", runAt, rank, attempts, crashes, firstAttemptAt, hasFailed, handBacks: 0 };
}

/** Gives the attempt back. Time that the job chose to wait does not count toward its retry deadline either. */
function refunded(job: RunningJob, runAt: number, waitedMs: number): Requeue {
  const attempts = job.attempts - 1;
  return { ...queued(job, runAt), attempts, firstAttemptAt: attempts === 0 ? null : job.firstAttemptAt + waitedMs };
}

/** Neither the attempt nor its time counts. The feature spaces out the next one, so only a Retry-After is waited for. */
function refundedFailure(job: RunningJob, retryAfterMs: number | null, now: number): Requeue {
  const runAt = now + Math.min(Math.ceil(retryAfterMs ?? 0), LONGEST_REFUNDED_WAIT_MS);
  return cleared(refunded(job, runAt, runAt - job.startedAt), job);
}

function behind(retry: Requeue, refund: Refund | undefined): Requeue {
  return { ...retry, rank: Math.min(retry.rank, refund?.behindRank ?? retry.rank) };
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

export function idOf(item: { id: string }): string {
  return item.id;
}
