import type { ScheduleOf } from "../client/schedule-options.js";
import type { ScheduleDetails, ScheduleView } from "../core/schedule-view.js";
import type { Attribution } from "./api.js";

export interface ScheduleListOptions {
  /** Only the schedules of this job. */
  job?: string;
  /** The last name of the page before. */
  after?: string;
  /** Default 100. */
  limit?: number;
}

export interface ScheduleRun {
  /** The new job. Null while the tick waits for the previous run, unless `overlap` is `"allow"`. */
  id: string | null;
  schedule: string;
  at: string;
}

/** Every change is audited. Times are ISO 8601 in UTC. */
export interface Schedules {
  /** Adds or changes a schedule that is not in the config. Setting the same again changes nothing. */
  set<Job>(name: string, schedule: ScheduleOf<Job>, attribution?: Attribution): Promise<ScheduleView>;
  /** Deletes a schedule with its ticks, and leaves the jobs that it has made. It is refused while a config has it. */
  remove(name: string, attribution?: Attribution): Promise<{ changed: boolean }>;
  /** By name, without the retired ones. */
  list(options?: ScheduleListOptions): Promise<ScheduleView[]>;
  get(name: string): Promise<ScheduleDetails | null>;
  /** The next `count` times (default 5) after `from` (default now). A schedule in the config needs no database. */
  next(name: string, options?: { from?: Date | string; count?: number }): Promise<string[]>;
  /** Runs it once now, also while it is paused. Its other ticks stay as they are. */
  run(name: string, attribution?: Attribution): Promise<ScheduleRun>;
  /** Ticks during a pause are neither missed nor made up for. No deploy lifts it. */
  pause(name: string, attribution?: Attribution): Promise<{ changed: boolean }>;
  resume(name: string, attribution?: Attribution): Promise<{ changed: boolean; nextRunAt: string }>;
}
