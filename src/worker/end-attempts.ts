import type { Fence } from "../core/claim.js";
import { decideEnding, type Report } from "../core/ending.js";
import type { JobPolicy } from "../core/job-policy.js";
import { resolveRetry } from "../core/retry-policy.js";
import { applyEndings, type JobEnding, type LockedAttempt } from "../store/endings.js";
import { endHandlerTransactions } from "../store/running.js";
import { databaseTime, type Work } from "../store/work.js";

export interface AttemptEnd {
  job: LockedAttempt;
  report: Report;
  /** The handler has not returned. */
  abandoned: boolean;
}

export function fenceKey(fence: Fence): string {
  return `${fence.id} ${fence.worker} ${fence.claim}`;
}

/** Ends locked attempts and moves their jobs on. Workers, watchdogs and people all come through here. */
export function* endAttempts(
  ends: readonly AttemptEnd[],
  policyOf: (name: string) => JobPolicy | undefined,
): Work<JobEnding[]> {
  if (ends.length === 0) return [];
  const now = yield* databaseTime();
  const endings = ends.map(({ job, report, abandoned }) => {
    const retry = policyOf(job.name)?.retry ?? resolveRetry(undefined, "retry");
    return { id: job.id, abandoned, ...decideEnding(job, report, retry, now, Math.random()) };
  });
  yield* applyEndings(endings);
  yield* endHandlerTransactions(ends.filter((end) => end.abandoned).map((end) => end.job.id));
  return endings;
}
