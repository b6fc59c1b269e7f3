import { formatDuration } from "./duration.js";
import { ownFailure, type Report } from "./ending.js";
import type { OnStuck, Timeouts } from "./job-policy.js";

interface AttemptTimes {
  startedAt: number;
  movedAt: number;
  step: string | null;
}

/** How long a handler has to return after its signal is aborted, before it is fenced off and left behind. */
export function abortGraceMs(workerTimeoutMs: number): number {
  return Math.min(5_000, Math.ceil(workerTimeoutMs / 3));
}

/** The longest that a sign of life waits to be written. */
export function progressFlushMs({ progressMs }: Pick<Timeouts, "progressMs">): number {
  return Math.max(250, Math.min(1_000, progressMs / 4));
}

/** How an attempt must end now that a deadline has passed, or null if it may go on. */
export function overdueReport(attempt: AttemptTimes, timeouts: Timeouts, onStuck: OnStuck, now: number): Report | null {
  if (now >= attempt.startedAt + timeouts.hardMs) {
    const message = `The job ran past its hard timeout of ${formatDuration(timeouts.hardMs)}.`;
    return { outcome: "timed-out", failure: ownFailure("TimeoutError", message, "timeout", attempt.step) };
  }
  if (onStuck === "alert" || now < attempt.movedAt + timeouts.progressMs) return null;
  const message = `The job made no progress for ${formatDuration(timeouts.progressMs)}.`;
  const failure = ownFailure("StuckError", message, "timeout", attempt.step);
  return { outcome: "timed-out", failure, review: onStuck === "review" };
}

export function lostReport(worker: string, step: string | null, onStuck: OnStuck): Report {
  const message = `The worker ${worker} crashed, froze or lost the database while it ran this job.`;
  return { outcome: "lost", failure: ownFailure("WorkerLost", message, "other", step), review: onStuck === "review" };
}
