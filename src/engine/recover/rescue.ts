// Not the globals, which a test runner's fake timers replace.
import { clearInterval, setInterval } from "node:timers";
import { notifyLook } from "../../db/notifications.js";
import { inTexts, skipLocked, sql } from "../../db/sql.js";
import type { Database } from "../../db/store.js";
import { databaseTime, rows, run, type Work } from "../../db/work.js";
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
import { leaseHolds, type WorkerRow } from "./workers.js";

const BATCH_SIZE = 500;

type ExpiredLease = Pick<WorkerRow, "timeoutMs" | "suspectUntil">;

/** What the watchdog knows of its own way to the database. */
export interface Witness {
  /** For how long the database has answered it promptly, without a break. */
  steadyMs: number;
  /** That time began with an outage, a restart of the database or a long lock wait, not with the watchdog's own start. */
  sawOutage: boolean;
}

type LeaseVerdict = { action: "wait" } | { action: "suspect"; until: number } | { action: "lose" };

/** Which attempts to end, and how. */
interface Search {
  find(policies: ReadonlyMap<string, JobPolicy>): Work<Fence[]>;
  /** Asked once the job is locked, since it may have moved after it was found. */
  judge(job: LockedAttempt, policy: JobPolicy | undefined, now: number): Report | "keeps-place" | null;
}

/** Marks expired leases as suspect, and declares lost those that stayed silent. Returns the ids of the lost. */
export function* judgeLeases(witness: Witness): Work<string[]> {
  const now = yield* databaseTime();
  const lost: string[] = [];
  const expired = sql`select * from jobwarden.workers w where w.state = 'live' and not ${leaseHolds} ${skipLocked}`;
  for (const worker of yield* rows<WorkerRow>(expired)) {
    const verdict = judgeLease(worker, witness, now);
    if (verdict.action === "suspect") {
      yield* run(sql`update jobwarden.workers set suspect_until = ${verdict.until} where id = ${worker.id}`);
    }
    if (verdict.action === "lose") lost.push(worker.id);
  }
  if (lost.length === 0) return lost;
  yield* run(sql`update jobwarden.workers set state = 'lost', ended_at = jobwarden.now() where id ${inTexts(lost)}`);
  return lost;
}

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
  // A worker gets its grace, and time to write a heartbeat and an outcome, before a watchdog steps in.
  const lateMs = abortGraceMs(settings.workerTimeoutMs) + WRITE_ALLOWANCE_MS;
  return takeAway(db, settings, observe, {
    find(policies) {
      const stoppedWhenStuck = [...policies.values()].flatMap(({ name, onStuck }) => (onStuck === "alert" ? [] : name));
      return overdueAttempts(stoppedWhenStuck, lateMs, BATCH_SIZE);
    },
    judge(job, policy, now) {
      // Asked at the last moment, since a handler can block this process in the middle of the check.
      if (standstills.recent) return null;
      const report = overdueReport({ ...job, step: stepOf(job) }, job, policy?.onStuck ?? "alert", now - lateMs);
      return report && keepsPlace(policy) ? "keeps-place" : report;
    },
  });
}

/** Ends attempts over their workers' heads. Locked rows are left for the next check, so a frozen process stalls none. */
async function takeAway(
  db: Database,
  { logger, hooks }: Settings,
  observe: AttemptObserver | undefined,
  { find, judge }: Search,
): Promise<void> {
  for (let more = true; more; ) {
    const { ends, endings, now } = await db.write(function* () {
      const policies = yield* readJobPolicies();
      const found = yield* find(policies);
      const wanted = new Set(found.map(fenceKey));
      const ids = found.map((fence) => fence.id);
      const jobs = ids.length > 0 ? yield* lockJobs(ids, "skip") : [];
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
      const error = attempt?.error ?? null;
      const summary = { startedAt: job.startedAt, endedAt: now, outcome: report.outcome, error, next };
      const ended = { ...job, number: job.attempts };
      logAttempt(logger, ended, summary);
      observe?.(ended, summary);
    }
    more = ends.length === BATCH_SIZE;
  }
}

/** The time that a worker gets to write a heartbeat and an outcome. */
export const WRITE_ALLOWANCE_MS = 2_000;
const LOOK_EVERY_MS = 250;

/**
 * Notices when this process was blocked or frozen. Its own jobs' progress is then still on its way to the database, so
 * they look stuck although they have moved. Whatever enforces timeouts asks here first.
 */
export class Standstills {
  readonly #timer = setInterval(() => this.#look(), LOOK_EVERY_MS).unref();
  #lookedAt = performance.now();
  #caughtUpAt = 0;

  /** The jobs of this process may not have written their progress yet. */
  get recent(): boolean {
    this.#look();
    return this.#lookedAt < this.#caughtUpAt;
  }

  stop(): void {
    clearInterval(this.#timer);
  }

  #look(): void {
    const now = performance.now();
    if (now - this.#lookedAt > WRITE_ALLOWANCE_MS) this.#caughtUpAt = now + WRITE_ALLOWANCE_MS;
    this.#lookedAt = now;
  }
}
