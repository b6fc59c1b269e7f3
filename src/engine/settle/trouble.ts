import type { DeadReason, JobState, Outcome, Progress } from "../job/job-view.js";
import type { Refs } from "../job/new-job.js";

export type TroubleRule = "stuck" | "slow" | "worker-lost";

/** An attempt that was stuck, slow or lost, with what has become of its job since. */
export interface TroubledAttempt {
  id: string;
  worker: string;
  claim: number;
  name: string;
  queue: string;
  refs: Refs;
  /** Null until a check has counted it. */
  incidentId: string | null;
  startedAt: number;
  movedAt: number;
  progress: Progress | null;
  softMs: number | null;
  progressMs: number;
  /** Ended by jobwarden, rather than found running. */
  stopped: boolean;
  /** Since when it has kept its place under a cap, having timed out with a handler that does not return. */
  keptAt: number | null;
  /** An earlier check found it over. */
  settled: boolean;
  /** Null while the attempt runs, and when it succeeded; like `endedAt`. */
  outcome: Outcome | null;
  endedAt: number | null;
  /** Set while this very attempt holds the job. */
  live: { movedAt: number; hardMs: number } | null;
  /** Null when its worker is no longer on record. */
  lease: { holds: boolean; ended: boolean; renewedAt: number; blockedSince: number | null } | null;
  job: {
    /** Null once it has been pruned. */
    state: JobState | null;
    deadReason: DeadReason | null;
    laterAttemptEnded: boolean;
    /** Its present worker has renewed its lease since it took the job. */
    takenOver: boolean;
  };
}

/** When an attempt began to count under a rule. */
export function onsetOf(rule: TroubleRule, attempt: TroubledAttempt): number {
  if (rule === "slow") return attempt.startedAt + (attempt.softMs ?? 0);
  if (rule === "stuck")
    return Math.min(attempt.movedAt + attempt.progressMs, attempt.keptAt ?? Number.POSITIVE_INFINITY);
  return attempt.lease?.renewedAt ?? attempt.movedAt;
}

/**
 * A job stands still too when its worker has died. So one counts as stuck only once its worker has been heard from
 * after the deadline, and otherwise goes with that worker.
 */
export function awaitsItsWorker(rule: TroubleRule, attempt: TroubledAttempt): boolean {
  const { lease, keptAt } = attempt;
  return (
    rule === "stuck" && keptAt === null && lease !== null && !lease.ended && lease.renewedAt < onsetOf(rule, attempt)
  );
}

/** Whether the job has moved on. One that is retried by itself must show that it fares better, or alerts would flap. */
export function isOver(
  rule: TroubleRule,
  { live, keptAt, outcome, progressMs, job }: TroubledAttempt,
  now: number,
): boolean {
  if (live) return rule === "stuck" && keptAt === null && now < live.movedAt + progressMs;
  if (job.laterAttemptEnded || (job.state !== "queued" && job.state !== "running")) return true;
  if (rule === "worker-lost") return job.takenOver;
  return rule === "slow" || outcome !== "timed-out";
}
