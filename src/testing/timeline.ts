import type { Driver, Supervisor } from "../app/driver.js";
import { HOUR } from "../base/duration.js";
import { UsageError } from "../base/errors.js";
import type { Database } from "../db/store.js";
import { databaseTime, type Work } from "../db/work.js";
import { nextOpening, type Window } from "../engine/claim/limits/window.js";
import { readOutlook } from "../features/schedules/queries.js";
import { nextDeadline } from "../ops/sleep/deadlines.js";
import type { FakeClock } from "./fake-clock.js";
import type { Faults } from "./faults.js";
import type { InlineWorker } from "./inline-worker.js";

const SHORTEST_STRIDE_MS = 60_000;
/** The longest that the fake clock may jump between two checks. */
export const LONGEST_STRIDE_MS = 6 * HOUR;

/** A failure of a task fails the test's call, and a task takes the time that it needs. */
const supervisor: Supervisor = { try: (_name, work) => work(), catchUpMs: () => Number.POSITIVE_INFINITY };
const neverLate = new AbortController().signal;

interface TimelineParts {
  clock: FakeClock;
  worker: InlineWorker;
  driver: Driver;
  db: Database;
  windows: readonly Window[];
  faults: Faults;
  renewLease(): Promise<unknown>;
}

/** Takes the worker and the driver through time, from one moment at which something falls due to the next. */
export function createTimeline({ clock, worker, driver, db, windows, faults, renewLease }: TimelineParts) {
  let driving = false;
  let activeAt = clock.now();
  let checkAt = 0;
  let opensAt = Number.NEGATIVE_INFINITY;

  function drain(): Promise<void> {
    return drive(null, () => {
      worker.expectSigns();
      return runWhatIsDue();
    });
  }

  /** No time passes, so no group waits for more jobs. */
  async function runWhatIsDue(): Promise<void> {
    await worker.waitForGroups(false);
    await catchUp();
  }

  function advance(ms: number): Promise<void> {
    return drive(null, async () => {
      const end = clock.now() + ms;
      await worker.waitForGroups(true);
      await catchUp();
      while (clock.now() < end) {
        const stopAt = Math.min(end, checkAt);
        clock.moveTo(Math.min(stopAt, clock.nextAt));
        // Most timers only let a handler look at its throttle, which calls for no check.
        if (clock.now() === stopAt || (await worker.settle({ look: false }))) await catchUp();
        else checkAt = Math.min(checkAt, worker.nextAt);
      }
    });
  }

  async function drive(only: { name: string; id: string } | null, work: () => Promise<void>): Promise<void> {
    if (driving) throw new UsageError("Another call of run, drain or advance is under way. Await it first.");
    driving = true;
    try {
      await worker.during(only, work);
    } finally {
      driving = false;
    }
    faults.throwIfMissed();
  }

  /** Does all that is due now. A check can make jobs, and a job can give the next check work. */
  async function catchUp(): Promise<void> {
    const now = clock.now();
    await renewLease();
    let active = await worker.settle({ look: true });
    let dueAt = await check(now);
    while (await worker.settle({ look: true })) {
      active = true;
      dueAt = await check(now);
    }
    if (active) activeAt = now;
    // Rules about rates and ages have no deadline. Looking less often the longer nothing happens keeps a month cheap.
    const strideMs = Math.min(Math.max((now - activeAt) / 4, SHORTEST_STRIDE_MS), LONGEST_STRIDE_MS);
    checkAt = Math.ceil(Math.min(dueAt, worker.nextAt, now + strideMs));
  }

  /** Runs the tasks and the alerts, but prunes nothing, so that a test can look at any job. Gives the next deadline. */
  async function check(now: number): Promise<number> {
    await driver.feed(supervisor);
    const rulesInMs = (await driver.alert(supervisor, { last: false }, neverLate)) ?? 1;
    if (opensAt <= now) opensAt = Math.min(...windows.flatMap((window) => nextOpening(window, now) ?? []));
    return Math.min(now + rulesInMs, await db.read(nextTickOrDeadline), opensAt);
  }

  return { runOnly: (job: { name: string; id: string }) => drive(job, runWhatIsDue), drain, advance };
}

function* nextTickOrDeadline(): Work<number> {
  const [now, { dueInMs }] = [yield* databaseTime(), yield* readOutlook([])];
  return Math.min(yield* nextDeadline(now), dueInMs > 0 ? now + dueInMs : Number.POSITIVE_INFINITY);
}
