import type { Attribution } from "../../admin/api.js";
import type { ScheduleOf } from "./options.js";
import type { ScheduleDetails, ScheduleView } from "./view.js";

/** The options of `schedules.list`. */
export interface ListSchedulesOptions {
  /** Only the schedules of this job. */
  job?: string;
  /** The last name of the page before. */
  after?: string;
  /** Default 100. */
  limit?: number;
}

/** The tick that `schedules.run` made. */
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
  list(options?: ListSchedulesOptions): Promise<ScheduleView[]>;
  /** With its input and its latest ticks. Null if there is no such schedule. */
  get(name: string): Promise<ScheduleDetails | null>;
  /** The next times at which it is due. A schedule in the config needs no database. */
  next(
    name: string,
    options?: {
      /** Only times after this one. Default: now. */
      from?: Date | string;
      /** How many times. Default 5. */
      count?: number;
    },
  ): Promise<string[]>;
  /** Runs it once now, also while it is paused. Its other ticks stay as they are. */
  run(name: string, attribution?: Attribution): Promise<ScheduleRun>;
  /** Ticks during a pause are neither missed nor made up for. No deploy lifts it. */
  pause(name: string, attribution?: Attribution): Promise<{ changed: boolean }>;
  /** Ends a pause. The schedule goes on with its next tick. */
  resume(name: string, attribution?: Attribution): Promise<{ changed: boolean; nextRunAt: string }>;
}
