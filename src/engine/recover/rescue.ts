import { notifyLook } from "../../db/notifications.js";
import type { Database } from "../../db/store.js";
import { databaseTime, type Work } from "../../db/work.js";
import type { Fence } from "../claim/claim.js";
import { readJobPolicies } from "../job/definitions.js";
import type { JobPolicy } from "../job/job-policy.js";
import { type AttemptObserver, logAttempt } from "../run/attempt-log.js";
import { abortGraceMs, keepsPlace, lostReport, overdueReport } from "../run/overdue.js";
import { stepOf } from "../run/steps/journal.js";
import type { Settings } from "../settings.js";
import { endAttempts, fenceKey } from "../settle/end-attempts.js";
import type { Report } from "../settle/ending.js";
import { type AttemptEnd, type LockedAttempt, lockJobs } from "../settle/queries.js";
import { noteKeptPlaces } from "../settle/trouble-queries.js";
import { orphanedAttempts, overdueAttempts } from "./running.js";
import { type Standstills, WRITE_ALLOWANCE_MS } from "./standstills.js";
import { declareLost, lockExpiredWorkers, suspectWorker } from "./workers.js";

const BATCH_SIZE = 500;

/** A worker gets its grace, and time to write a sign of life and an outcome, before a watchdog steps in. */
export function timeoutAllowanceMs(workerTimeoutMs: number): number {
  return abortGraceMs(workerTimeoutMs) + WRITE_ALLOWANCE_MS;
}

/** Marks expired leases as suspect, and declares lost those that stayed silent. Returns the ids of the lost. */
export function* judgeLeases(witness: Witness): Work<string[]> {
  const now = yield* databaseTime();
  const lost: string[] = [];
  for (const worker of yield* lockExpiredWorkers()) {
    const verdict = judgeLease(worker, witness, now);
    if (verdict.action === "suspect") yield* suspectWorker(worker.id, verdict.until);
    if (verdict.action === "lose") lost.push(worker.id);
  }
  yield* declareLost(lost);
  return lost;
}

export function rescueOrphans(db: Database, settings: Settings, observe?: AttemptObserver): Promise<void> {
  return takeAway(db, settings, observe, {
    find: () => orphanedAttempts(BATCH_SIZE),
    judge: (job, policy) => lostReport(job.worker, stepOf(job), policy?.onStuck ?? "alert"),
  });
}

/** A worker enforces its own jobs' timeouts. This ends those for which it is late, in every run mode. */
export function enforceTimeouts(
  db: Database,
  settings: Settings,
  standstills: Standstills,
  observe?: AttemptObserver,
): Promise<void> {
  const lateMs = timeoutAllowanceMs(settings.workerTimeoutMs);
  return takeAway(db, settings, observe, {
    find(policies) {
      const stoppedWhenStuck = [...policies.values()].filter((policy) => policy.onStuck !== "alert");
      return overdueAttempts({ stoppedWhenStuck: stoppedWhenStuck.map(({ name }) => name), lateMs, limit: BATCH_SIZE });
    },
    judge(job, policy, now) {
      // Asked at the last moment, since a handler can block this process in the middle of the check.
      if (standstills.recent) return null;
      const report = overdueReport({ ...job, step: stepOf(job) }, job, policy?.onStuck ?? "alert", now - lateMs);
      return report && keepsPlace(policy) ? "keeps-place" : report;
    },
  });
}

interface Case {
  find(policies: ReadonlyMap<string, JobPolicy>): Work<Fence[]>;
  /** Asked once the job is locked, since it may have moved after it was found. */
  judge(job: LockedAttempt, policy: JobPolicy | undefined, now: number): Report | "keeps-place" | null;
}

/** Ends attempts over their workers' heads. Locked rows are left for the next check, so a frozen process stalls none. */
async function takeAway(
  db: Database,
  { logger, hooks }: Settings,
  observe: AttemptObserver | undefined,
  { find, judge }: Case,
): Promise<void> {
  for (let more = true; more; ) {
    const { ends, endings, now } = await db.write(function* () {
      const policies = yield* readJobPolicies();
      const found = yield* find(policies);
      const wanted = new Set(found.map(fenceKey));
      const jobs =
        found.length > 0
          ? yield* lockJobs(
              found.map((fence) => fence.id),
              "skip",
            )
          : [];
      const now = yield* databaseTime();
      const ends: AttemptEnd[] = [];
      const kept: string[] = [];
      for (const job of jobs) {
        if (job.worker === null || !wanted.has(fenceKey(job))) continue;
        const report = judge(job, policies.get(job.name), now);
        if (report === "keeps-place") kept.push(job.id);
        else if (report) ends.push({ job, report, abandoned: true });
      }
      yield* noteKeptPlaces(kept);
      if (ends.length > 0) yield* notifyLook();
      return { ends, now, endings: yield* endAttempts(ends, (name) => policies.get(name), hooks) };
    });
    for (const [index, { job, report }] of ends.entries()) {
      const { attempt, next = null } = endings[index] ?? {};
      const summary = {
        startedAt: job.startedAt,
        endedAt: now,
        outcome: report.outcome,
        error: attempt?.error ?? null,
        next,
      };
      const ended = { ...job, number: job.attempts };
      logAttempt(logger, ended, summary);
      observe?.(ended, summary);
    }
    more = ends.length === BATCH_SIZE;
  }
}

interface ExpiredLease {
  timeoutMs: number;
  suspectUntil: number | null;
}

/** What the watchdog knows of its own way to the database. */
export interface Witness {
  /** For how long the database has answered it promptly, without a break. */
  steadyMs: number;
  /** That time began with an outage, a restart of the database or a long lock wait, not with the watchdog's own start. */
  sawOutage: boolean;
}

type LeaseVerdict = { action: "wait" } | { action: "suspect"; until: number } | { action: "lose" };

/**
 * An outage is not a death. An expired lease is first marked, and the worker is lost only if it is still silent when
 * the mark runs out. That is never sooner than a full timeout after the database was last known to be in trouble.
 */
export function judgeLease(lease: ExpiredLease, witness: Witness, now: number): LeaseVerdict {
  const owedMs = Math.ceil(lease.timeoutMs - witness.steadyMs);
  if (lease.suspectUntil === null)
    return { action: "suspect", until: now + Math.max(owedMs, Math.ceil(lease.timeoutMs / 4)) };
  if (now < lease.suspectUntil) return { action: "wait" };
  // A watchdog that has only just started respects another's mark, or a process that keeps crashing would put off
  // every rescue for ever.
  return witness.sawOutage && owedMs > 0 ? { action: "suspect", until: now + owedMs } : { action: "lose" };
}
