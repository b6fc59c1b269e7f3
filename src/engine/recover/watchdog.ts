import { Loop } from "../../base/loop.js";
import { isCodeFault } from "../../db/faults.js";
import type { Database } from "../../db/store.js";
import { turnClaims } from "../../db/task-locks.js";
import type { Definition } from "../job/definitions.js";
import { type Retention, type Settings, silentAfterMs } from "../settings.js";
import { reportErrorsTo } from "../telemetry/error-hook.js";
import { pruneInTurn } from "./prune.js";
import type { Witness } from "./rescue.js";
import { enforceTimeouts, judgeLeases, logLost, rescueOrphans } from "./rescue.js";
import { lookForTrouble, type Trouble } from "./running.js";
import { Standstills } from "./standstills.js";
import { Steadiness } from "./steadiness.js";
import type { Duty, Passenger } from "./task.js";

const CHECKS_PER_PRUNE = 12;

export function retentionDefinition(retention: Retention): Definition {
  return { kind: "settings", name: "retention", runs: false, body: retention };
}

export function watchdogDefinition(settings: Settings): Definition {
  return { kind: "settings", name: "watchdog", runs: false, body: { silentAfterMs: silentAfterMs(settings) } };
}

interface WatchdogOptions {
  duties: readonly Duty[];
  passenger: Passenger;
  /** Called after each check that has succeeded. */
  onChecked(): void;
}

/** Rescues jobs, enforces timeouts and prunes, from stored state alone. Any number can run side by side. */
export class Watchdog {
  readonly #db: Database;
  readonly #settings: Settings;
  readonly #loops: Loop[];
  readonly #duties: { duty: Duty; loop: Loop }[];
  readonly #passenger: Passenger;
  readonly #onChecked: () => void;
  readonly #steadiness: Steadiness;
  readonly #standstills = new Standstills();
  #stopping = false;
  #withoutPassengerUntil = 0;

  constructor(db: Database, settings: Settings, { duties, passenger, onChecked }: WatchdogOptions) {
    const { logger } = settings;
    this.#db = db;
    this.#settings = settings;
    this.#passenger = passenger;
    this.#steadiness = new Steadiness(settings.workerTimeoutMs);
    this.#onChecked = onChecked;
    this.#duties = duties.map((duty) => ({
      duty,
      loop: new Loop({ task: duty.task, logger, runOnce: () => duty.runOnce() }),
    }));
    this.#loops = [
      ...this.#duties.map(({ loop }) => loop),
      new Loop({ task: "check on workers and running jobs", logger, runOnce: () => this.#check() }),
      new Loop({ task: "prune old jobs", logger, runOnce: () => this.#prune() }),
    ];
  }

  async stop(): Promise<void> {
    this.#stopping = true;
    this.#standstills.stop();
    await Promise.all(this.#loops.map((loop) => loop.stop()));
  }

  async #check(): Promise<number> {
    const { logger, checkEveryMs, workerTimeoutMs } = this.#settings;
    const db = this.#db;
    const startedAt = performance.now();
    const observe = reportErrorsTo(this.#settings.errorHook);
    const { trouble, lost, seen } = await this.#survey(startedAt).catch((error: unknown) => {
      this.#steadiness.failed();
      throw error;
    });

    for (const [index, { loop }] of this.#duties.entries()) {
      if (trouble.signs[index] === "1") loop.wake();
    }
    logLost(logger, lost);
    if (trouble.orphans > 0 || lost.length > 0) await rescueOrphans(db, this.#settings, observe);
    // Just after an outage, jobs look overdue only because their workers could not write.
    if (trouble.overdue > 0 && (!seen.sawOutage || seen.steadyMs >= workerTimeoutMs)) {
      await enforceTimeouts(db, this.#settings, this.#standstills, observe);
    }
    this.#onChecked();
    return checkEveryMs;
  }

  /** A transaction is opened only for a lease that has expired. */
  async #survey(startedAt: number): Promise<{ trouble: Trouble; seen: Witness; lost: string[] }> {
    const db = this.#db;
    const witness = ({ uptimeMs }: Trouble) => this.#steadiness.witness(startedAt, uptimeMs);
    const trouble = await this.#look();
    if (trouble.expiredLeases === 0) return { trouble, seen: witness(trouble), lost: [] };
    return db.write(function* () {
      // Asked again, since the database may have restarted or been locked in between.
      const seen = witness(yield* lookForTrouble(db.dialect));
      return { trouble, seen, lost: yield* judgeLeases(seen) };
    });
  }

  async #look(): Promise<Trouble> {
    const db = this.#db;
    const { checkEveryMs, workerTimeoutMs } = this.#settings;
    const duties = this.#duties.map(({ duty }) => duty);
    const own = {
      signs: duties.map(({ sign }) => sign),
      notes: [...turnClaims("watchdog", checkEveryMs / 2), ...duties.flatMap(({ note }) => note ?? [])],
    };
    const lookAlone = () => db.write(() => lookForTrouble(db.dialect, own), { alone: "check" });
    let row: Trouble | null = null;
    try {
      if (performance.now() < this.#withoutPassengerUntil) return await lookAlone();
      const all = () => lookForTrouble(db.dialect, { ...own, columns: this.#passenger.columns() });
      row = await db.write(all, { alone: "check with passenger" });
      return row;
    } catch (error) {
      // A fault or a lock in the passenger's tables must not stop rescues. It meets the fault too, and reports it.
      // The time is enough to mark a lease and then judge it, even just after an outage.
      this.#withoutPassengerUntil = performance.now() + 2 * (workerTimeoutMs + 2 * checkEveryMs);
      if (!isCodeFault(error)) throw error;
      return await lookAlone();
    } finally {
      this.#passenger.hear(row);
    }
  }

  async #prune(): Promise<number> {
    const everyMs = CHECKS_PER_PRUNE * this.#settings.checkEveryMs;
    await pruneInTurn(this.#db, this.#settings.hooks, everyMs * 0.9, () => this.#stopping);
    return everyMs;
  }
}
