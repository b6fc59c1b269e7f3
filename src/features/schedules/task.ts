import { messageOf } from "../../base/errors.js";
import type { Dialect } from "../../db/sql.js";
import type { Database } from "../../db/store.js";
import { databaseTime, type Work } from "../../db/work.js";
import type { Task } from "../../engine/recover/task.js";
import { advanceSchedules, type Turn, ticksDue } from "./advance.js";
import type { DueTicks } from "./due-ticks.js";
import type { ScheduleSettings } from "./options.js";
import { anyPublisherGone } from "./publish.js";
import { anyScheduleDue, lockDueSchedules, readOutlook } from "./queries.js";

const BATCH_SIZE = 200;
/** After an outage one schedule can have many ticks to count or run, so a transaction is also bounded by those. */
const TICK_BUDGET = 2_000;
const LOCKED_WAIT_MS = 100;
const FIRST_POLL_MS = 25;

interface Round {
  handled: number;
  jobsMade: number;
  /** What went wrong, by schedule. */
  faults: Map<string, string>;
}

/** Makes the jobs of due ticks and judges deadlines, from stored state alone. It sleeps until the next of either. */
export function scheduleTask(db: Database, { logger, checkEveryMs }: ScheduleSettings): Task {
  const unreadable: string[] = [];
  let pollMs = Number.POSITIVE_INFINITY;
  return {
    stage: "feed",
    name: "run the schedules",
    // Looking past the next check finds a schedule that another process has set in time to sleep until its tick.
    precondition: anyScheduleDue(2 * checkEveryMs),
    async runOnce() {
      const { dueInMs, anyWaiting } = await db.read(() => readOutlook(unreadable));
      if (dueInMs > 0) {
        // Nothing announces the end of a run. A short one is found quickly, and a long one by the checks.
        pollMs *= 2;
        return anyWaiting && pollMs < checkEveryMs ? Math.min(dueInMs, pollMs) : dueInMs;
      }
      const { handled, jobsMade, faults } = await db.write(() => advanceDue(db.dialect, unreadable));
      for (const [schedule, fault] of faults) {
        unreadable.push(schedule);
        logger.error(
          { schedule },
          `This process cannot run the schedule "${schedule}", and leaves it to others. ${fault}`,
        );
      }
      if (jobsMade > 0) pollMs = FIRST_POLL_MS / 2;
      return handled > 0 ? 0 : LOCKED_WAIT_MS;
    },
  };
}

function* advanceDue(dialect: Dialect, except: readonly string[]): Work<Round> {
  const schedules = yield* lockDueSchedules(BATCH_SIZE, except);
  const now = yield* databaseTime();
  const turns: Turn[] = [];
  const faults = new Map<string, string>();
  // Per-tenant schedules mostly share their cadence and their cursor.
  const known = new Map<string, DueTicks | null>();
  let budget = TICK_BUDGET;
  for (const schedule of schedules) {
    if (budget <= 0) break;
    const key = JSON.stringify([schedule.policy, schedule.nextAt]);
    try {
      const counted = known.has(key);
      const stopped = schedule.pause !== null || schedule.retiredAt !== null;
      const due = stopped ? null : (known.get(key) ?? ticksDue(schedule, now));
      if (due) known.set(key, due);
      budget -= (due?.recent.length ?? 0) + (counted ? 0 : (due?.earlier?.count ?? 0));
      turns.push({ schedule, due });
    } catch (error) {
      // Such as a time zone that only a newer Node knows. It must not hold up the other schedules.
      faults.set(schedule.name, messageOf(error));
    }
  }
  const advanced = turns.length > 0 ? yield* advanceSchedules(dialect, turns, now) : [];
  return { handled: turns.length, jobsMade: advanced.reduce((total, each) => total + each.jobsMade, 0), faults };
}

/** Applies this process's config again once a later publisher has gone, so that a rollback takes effect. */
export function publishingTask(db: Database, publish: () => Work<void>): Task {
  return {
    stage: "feed",
    name: "publish the schedules",
    precondition: anyPublisherGone,
    async runOnce() {
      await db.write(publish);
      return Number.POSITIVE_INFINITY;
    },
  };
}
