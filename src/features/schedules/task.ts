import { messageOf } from "../../base/errors.js";
import type { Dialect } from "../../db/sql.js";
import type { Database } from "../../db/store.js";
import { databaseTime, type Work } from "../../db/work.js";
import type { Task } from "../../engine/task.js";
import { advanceSchedules, ticksDue, type Update } from "./advance.js";
import type { ScheduleSettings } from "./options.js";
import { anyScheduleDue, lockDueSchedules, readOutlook } from "./queries.js";
import type { DueTicks, Tick } from "./tick.js";

const BATCH_SIZE = 200;
/** After an outage one schedule can have many ticks to count or run, so a transaction is also bounded by those. */
const TICK_BUDGET = 2_000;
const LOCKED_WAIT_MS = 100;
const FIRST_POLL_MS = 25;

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
      const { handled, made, faults } = await db.write(() => advanceDue(db.dialect, unreadable));
      for (const [schedule, fault] of faults) {
        unreadable.push(schedule);
        logger.error(
          { schedule },
          `This process cannot run the schedule "${schedule}", and leaves it to others. ${fault}`,
        );
      }
      if (made.length > 0) pollMs = FIRST_POLL_MS / 2;
      return handled > 0 ? 0 : LOCKED_WAIT_MS;
    },
  };
}

/** `faults` has what went wrong, by schedule. */
function* advanceDue(
  dialect: Dialect,
  except: readonly string[],
): Work<{ handled: number; made: Tick[]; faults: Map<string, string> }> {
  const schedules = yield* lockDueSchedules(BATCH_SIZE, except);
  const now = yield* databaseTime();
  const updates: Update[] = [];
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
      updates.push({ schedule, due });
    } catch (error) {
      // Such as a time zone that only a newer Node knows. It must not hold up the other schedules.
      faults.set(schedule.name, messageOf(error));
    }
  }
  const made = updates.length > 0 ? yield* advanceSchedules(dialect, updates, now) : [];
  return { handled: updates.length, made, faults };
}
