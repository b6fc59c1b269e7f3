import type { Driver, Supervisor } from "../app/driver.js";
import { HOUR } from "../base/duration.js";
import { UsageError } from "../base/errors.js";
import { join, type Sql, sql } from "../db/sql.js";
import type { Database } from "../db/store.js";
import { only, type Work } from "../db/work.js";
import { nextOpening, type Window } from "../engine/claim/limits/window.js";
import { FLUSH_ALLOWANCE_MS } from "../features/job-alerts/trouble-rules.js";
import { readOutlook } from "../features/schedules/queries.js";
import type { FakeClock } from "./fake-clock.js";
import type { Faults } from "./faults.js";
import type { InlineWorker } from "./inline-worker.js";

const SHORTEST_STRIDE_MS = 60_000;
/** The longest that the fake clock may jump between two checks. */
export const LONGEST_STRIDE_MS = 6 * HOUR;

/** A failure of a task fails the test's call, and a task takes the time that it needs. */
const supervisor: Supervisor = { try: (_name, work) => work(), catchUpMs: () => Number.POSITIVE_INFINITY };
const neverLate = new AbortController().signal;

const deadlines: [time: Sql, table: Sql][] = [
  [sql`started_at + soft_ms`, sql`jobwarden.running`],
  [sql`moved_at + progress_ms`, sql`jobwarden.running`],
  [sql`moved_at + progress_ms + ${FLUSH_ALLOWANCE_MS}`, sql`jobwarden.running`],
  [sql`started_at + hard_ms`, sql`jobwarden.running`],
  [sql`run_at + expire_ms`, sql`jobwarden.jobs where expire_ms is not null and started_at is null`],
  [sql`lapses_at`, sql`jobwarden.runtime_limits`],
  [sql`deadline_at`, sql`jobwarden.monitors`],
  [sql`due_at`, sql`jobwarden.held_alerts`],
  [sql`ends_at`, sql`jobwarden.silences`],
];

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
    return Math.min(now + rulesInMs, await db.read(nextDeadline), opensAt);
  }

  return { runOnly: (job: { name: string; id: string }) => drive(job, runWhatIsDue), drain, advance };
}

/** When the next tick is due, or a timeout, pause, monitor, digest or silence runs out; Infinity if there is none. */
function* nextDeadline(): Work<number> {
  const { dueInMs } = yield* readOutlook([]);
  const each = deadlines.map(([time, table]) => sql`select ${time} as at from ${table}`);
  const { at, now } = yield* only<{ at: number | null; now: number }>(
    sql`select min(at) as at, jobwarden.now() as now from (${join(each, " union all ")}) d where at > jobwarden.now()`,
  );
  return Math.min(at ?? Number.POSITIVE_INFINITY, dueInMs > 0 ? now + dueInMs : Number.POSITIVE_INFINITY);
}
