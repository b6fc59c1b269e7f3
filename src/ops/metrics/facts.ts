import type { Status } from "../../admin/inspect/status-view.js";
import type { ScheduleTotals } from "../../features/schedules/schedule.js";
import type { JobBucket } from "../../features/stats/buckets.js";
import type { DatabaseSample } from "../../features/stats/samples.js";

export interface ScheduleFacts extends ScheduleTotals {
  name: string;
  /** Null while it is paused. */
  nextAt: number | null;
}

/** What one scrape reads, from one snapshot. */
export interface MetricFacts {
  status: Status;
  /** By job name: all that has ever been rolled up. */
  totals: ReadonlyMap<string, JobBucket>;
  /** What ended before this is in `totals`. */
  countedUntil: number;
  incidents: readonly { rule: string; open: number }[];
  undeliveredAlerts: number;
  schedules: readonly ScheduleFacts[];
  database: DatabaseSample;
  /** Null unless a watchdog has taken a sample lately. */
  poolWaitMs: number | null;
}
