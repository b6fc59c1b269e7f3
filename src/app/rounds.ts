import type { Database } from "../db/store.js";
import { turnClaims } from "../db/task-locks.js";
import { enforceTimeouts, judgeLeases, logLost, rescueOrphans } from "../engine/recover/rescue.js";
import { lookForTrouble } from "../engine/recover/running.js";
import type { Standstills } from "../engine/recover/standstills.js";
import { Steadiness } from "../engine/recover/steadiness.js";
import type { Duty } from "../engine/recover/task.js";
import { untilSuspectsJudged } from "../engine/recover/workers.js";
import type { AttemptObserver } from "../engine/run/attempt-log.js";
import { batchDuty } from "../features/batches/task.js";
import { breakerDuty } from "../features/breaker/task.js";
import { monitorDuty } from "../features/monitors/task.js";
import { scheduleDuty } from "../features/schedules/task.js";
import { statsDuty } from "../features/stats/task.js";
import { drillDuty } from "../ops/drill/task.js";
import type { AllSettings } from "../ops/settings.js";

/** A watchdog without loops, for a process that does each round itself and then ends. */
export class Rounds {
  /** The duties that can make a job due or let one start. */
  readonly feeding: readonly Duty[];
  /** Those whose findings the alert rules read. */
  readonly observing: readonly Duty[];
  readonly #startedAt = performance.now();
  readonly #steadiness: Steadiness;

  constructor(
    private readonly db: Database,
    private readonly settings: AllSettings,
    private readonly observe: AttemptObserver,
  ) {
    const { logger } = settings;
    this.#steadiness = new Steadiness(settings.workerTimeoutMs);
    this.feeding = [scheduleDuty(db, settings), batchDuty(db, logger), breakerDuty(db, logger)];
    this.observing = [monitorDuty(db, settings), drillDuty(db, logger), statsDuty(db, settings, { paced: false })];
  }

  /** Rescues jobs and enforces timeouts. Resolves to the wait until more can be rescued; null if nothing is in doubt. */
  async rescue(standstills: Standstills): Promise<number | null> {
    const { db, observe } = this;
    const { logger, workerTimeoutMs } = this.settings;
    const startedAt = performance.now();
    const witness = (uptimeMs: number | null) => {
      // A database that sleeps between runs has always just started, and each run would grant the grace anew.
      const restartedSince = uptimeMs !== null && uptimeMs < performance.now() - this.#startedAt;
      return this.#steadiness.witness(startedAt, restartedSince ? uptimeMs : null);
    };
    const { trouble, seen, lost, waitMs } = await db
      .write(function* () {
        const trouble = yield* lookForTrouble(db.dialect, { notes: turnClaims("watchdog", 0) });
        const seen = witness(trouble.uptimeMs);
        if (trouble.expiredLeases === 0) return { trouble, seen, lost: [], waitMs: null };
        return { trouble, seen, lost: yield* judgeLeases(seen), waitMs: yield* untilSuspectsJudged() };
      })
      .catch((error: unknown) => {
        this.#steadiness.failed();
        throw error;
      });
    logLost(logger, lost);
    if (trouble.orphans > 0 || lost.length > 0) await rescueOrphans(db, this.settings, observe);
    // Just after an outage, jobs look overdue only because their workers could not write.
    const steadyMs = seen.sawOutage ? seen.steadyMs : (trouble.uptimeMs ?? workerTimeoutMs);
    if (trouble.overdue > 0 && steadyMs >= workerTimeoutMs) {
      await enforceTimeouts(db, this.settings, standstills, observe);
    }
    return waitMs;
  }
}
