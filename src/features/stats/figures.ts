import { MINUTE } from "../../base/duration.js";
import type { ErrorClass } from "../../engine/job/job-error.js";
import type { DatabaseBucket, JobBucket } from "./buckets.js";
import { binAt, type Histogram, percentileMs, sizeOf } from "./histogram.js";

/** Within 5 % of the true value, and rounded to a millisecond. Null when no job succeeded. */
export interface Percentiles {
  p50: number | null;
  p95: number | null;
}

/** What jobs did in a period. Rates run from 0 to 1, and are null when no job succeeded or died. */
export interface JobFigures {
  succeeded: number;
  /** Jobs that became dead letters, whatever became of them since. */
  deadLetters: number;
  /** By their handler. */
  dismissed: number;
  cancelled: number;
  successRate: number | null;
  deadLetterRate: number | null;
  /** Jobs that succeeded, for each minute. */
  perMinute: number;
  /** Attempts that failed or timed out, and their errors by class. */
  failedAttempts: number;
  errors: Partial<Record<ErrorClass, number>>;
  /** Attempts whose worker was lost. */
  lostAttempts: number;
  /** For each job that succeeded or died. Exact. */
  retries: { mean: number | null; p95: number | null };
  /** Of the attempt that succeeded. */
  durationMs: Percentiles;
  /** From when that attempt was due until it started. */
  waitMs: Percentiles;
  /** From when the job was due; if it was retried, from the start of its first attempt. */
  timeToSuccessMs: Percentiles;
}

/** The highest values sampled in a period. On SQLite all are null but `running` and `poolWaitMs`. */
export interface DatabaseFigures {
  /** Jobs, in all queues. */
  running: number;
  /** How long jobwarden waited to begin a transaction: for its own pool, or on SQLite for the write lock. */
  poolWaitMs: number;
  connections: number | null;
  maxConnections: number | null;
  lockWaiters: number | null;
  longestLockWaitMs: number | null;
  /** Statements that had been running for over a second, of the sessions that the role may see. */
  slowQueries: number | null;
  longestQueryMs: number | null;
  /** In the whole period, like the next. */
  deadlocks: number | null;
  /** The time spent on statements for each transaction in this database, the application's too. */
  meanTransactionMs: number | null;
}

export function jobFigures(body: JobBucket, periodMs: number): JobFigures {
  const { succeeded, dead, dismissed, cancelled, retries } = body;
  const retried = Object.entries(retries).reduce((sum, [times, jobs]) => sum + Number(times) * jobs, 0);
  return {
    succeeded,
    deadLetters: dead,
    dismissed,
    cancelled,
    successRate: ratio(succeeded, succeeded + dead),
    deadLetterRate: ratio(dead, succeeded + dead),
    perMinute: ratio(succeeded * MINUTE, periodMs) ?? 0,
    failedAttempts: body.failed,
    errors: body.errors,
    lostAttempts: body.lost,
    retries: { mean: ratio(retried, sizeOf(retries)), p95: binAt(retries, 0.95) },
    durationMs: percentiles(body.duration),
    waitMs: percentiles(body.wait),
    timeToSuccessMs: percentiles(body.toSuccess),
  };
}

export function databaseFigures(body: DatabaseBucket): DatabaseFigures {
  const ofServer = (value: number) => (body.maxConnections > 0 ? value : null);
  return {
    running: body.running,
    poolWaitMs: body.poolWaitMs,
    connections: ofServer(body.connections),
    maxConnections: ofServer(body.maxConnections),
    lockWaiters: ofServer(body.lockWaiters),
    longestLockWaitMs: ofServer(body.longestLockWaitMs),
    slowQueries: ofServer(body.slowQueries),
    longestQueryMs: ofServer(body.longestQueryMs),
    deadlocks: ofServer(body.deadlocks),
    meanTransactionMs: ratio(body.activeMs, body.transactions),
  };
}

function percentiles(histogram: Histogram): Percentiles {
  return { p50: percentileMs(histogram, 0.5), p95: percentileMs(histogram, 0.95) };
}

function ratio(part: number, whole: number): number | null {
  return whole > 0 ? part / whole : null;
}
