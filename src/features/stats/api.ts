import type { Duration } from "../../base/duration.js";
import type { QueueFigures } from "./buckets.js";
import type { DatabaseFigures, JobFigures, Percentiles } from "./figures.js";

export type { DatabaseFigures, JobFigures, Percentiles, QueueFigures };

/** The options of `stats` and `stats.series`. */
export interface StatsOptions {
  /** A time, or how far back; up to the 90 days that are kept. Default 24 h. */
  since?: Duration | Date;
  /** Only this job type, and its queue. */
  name?: string;
  /** Only this queue and its job types. */
  queue?: string;
}

export interface StatsPeriod {
  /** The time asked for, rounded down to a minute, or beyond two days to an hour. In a series, to a step. */
  since: string;
  /** Now, unless more jobs have ended than a watchdog has rolled up and one call can add. */
  until: string;
}

/** Its own `waiting`, `due`, `running` and `oldestDueAgeMs` are as of now. */
export interface QueueStats extends JobFigures, QueueFigures {
  name: string;
  /** `waiting` and `due` are from an earlier count, or only a lower bound, because the queue is deep. */
  estimated: boolean;
  /** The highest values sampled in the period. */
  peak: QueueFigures;
}

export interface JobTypeStats extends JobFigures {
  name: string;
  queue: string;
}

/** The figures of a period: in all, for each job type and for each queue. */
export interface Stats extends StatsPeriod {
  total: JobFigures;
  /** By name: those with an attempt that ended in the period, or with unfinished jobs. */
  jobTypes: JobTypeStats[];
  queues: QueueStats[];
  /** Null if no watchdog ran in the period. */
  database: DatabaseFigures | null;
}

export interface StatsPoint {
  /** The start of the step. */
  at: string;
  jobs: JobFigures;
  /** The sum of each selected queue's highest values. Null, like `database`, if no watchdog took a sample in the step. */
  queue: QueueFigures | null;
  database: DatabaseFigures | null;
}

/** The figures of a period, step by step. */
export interface StatsSeries extends StatsPeriod {
  /** A minute, ten minutes, an hour or a day: the shortest that makes no more than about 200 points. */
  stepMs: number;
  /** One for every step, oldest first. The last is still filling. */
  points: StatsPoint[];
}

export interface StatsCalls {
  /** Totals for each job type and queue. */
  (options?: StatsOptions): Promise<Stats>;
  /** The same figures over time, of all selected job types together. */
  series(options?: StatsOptions): Promise<StatsSeries>;
}
