import { messageOf } from "../../base/errors.js";
import type { Health } from "../../base/health.js";
import { Loop } from "../../base/loop.js";
import { isoTime } from "../../base/phrases.js";
import { scrub } from "../../base/secrets/scrub.js";
import { databaseTime } from "../../db/work.js";
import { type Settings, silentAfterMs } from "../../engine/settings.js";
import type { Store } from "../../engine/store.js";
import type { Idle } from "./options.js";
import { wakeTime } from "./policy.js";
import { findReasonToStay, type ReasonToStay, readDueTimes, recordSleep } from "./queries.js";

const ROUND_END_WAIT_MS = 20;

interface SleeperOptions {
  store: Store;
  settings: Settings;
  idle: Idle;
  health: Health;
  lease: { readonly id: string };
  /** Some attempt is under way in this process. */
  isBusy(): boolean;
  /** Does every task once. Resolves to the wait until an alert rule has a step to take. */
  checkAll(): Promise<number>;
}

/** Closes the gate of a process that has nothing to do, and opens it when something is due or someone calls. */
export class Sleeper {
  readonly #loop: Loop;
  #awakeUntil: number;
  #stopped = false;
  #lastReason: ReasonToStay | null = null;

  constructor(private readonly options: SleeperOptions) {
    const { settings, idle, health } = options;
    this.#awakeUntil = performance.now() + idle.sleepAfterMs;
    this.#loop = new Loop({ task: "fall asleep", logger: settings.logger, runOnce: () => this.#runOnce() });
    health.onChange(() => this.#loop.wake());
  }

  /** Wakes the process if it sleeps, and keeps it awake for `sleepAfter`. */
  readonly wake = (): void => {
    this.#awakeUntil = performance.now() + this.options.idle.sleepAfterMs;
    if (this.options.health.gate.closed) this.#loop.wake();
  };

  /** Opens the gate for good, since a stop has things to record. */
  stop(): Promise<void> {
    this.#stopped = true;
    this.options.health.gate.closed = false;
    return this.#loop.stop();
  }

  async #runOnce(): Promise<number> {
    const { store, settings, health } = this.options;
    if (health.gate.closed) return await this.#getUp();
    const waitMs = this.#waitMs();
    if (waitMs > 0) return waitMs;
    const reason = await store.read(findReasonToStay, { alone: "reason to stay" });
    if (reason && reason !== this.#lastReason) settings.logger.info({}, `Staying awake, as ${reason}.`);
    this.#lastReason = reason;
    if (reason) return settings.checkEveryMs;
    return this.#waitMs() || (await this.#fallAsleep());
  }

  /** 0 if nothing in this process keeps it awake. */
  #waitMs(): number {
    const { settings, health, isBusy } = this.options;
    if (isBusy()) this.wake();
    const leftMs = this.#awakeUntil - performance.now();
    if (leftMs > 0) return leftMs;
    if (this.#stopped || health.faults({ atOnce: true }).length > 0) return settings.checkEveryMs;
    return health.working ? ROUND_END_WAIT_MS : 0;
  }

  /** The gate closes first, so a call that comes during the last look is not lost: it ends the sleep at once. */
  async #fallAsleep(): Promise<number> {
    const { store, settings, health } = this.options;
    let sleep: { until: number; ms: number } | null = null;
    health.gate.closed = true;
    try {
      sleep = await this.#lookAndRecord();
    } finally {
      if (!sleep) health.gate.closed = false;
    }
    if (!sleep) return settings.checkEveryMs;
    await store.closeIdle?.();
    settings.logger.info({ until: isoTime(sleep.until) }, `Nothing to do. Asleep until ${isoTime(sleep.until)}.`);
    return sleep.ms;
  }

  async #lookAndRecord(): Promise<{ until: number; ms: number } | null> {
    const { store, settings, idle, lease, checkAll } = this.options;
    const checkedAt = await store.read(databaseTime, { alone: "time" });
    const rulesAt = checkedAt + (await checkAll());
    return await store.write(function* () {
      if (yield* findReasonToStay()) return null;
      const { now, dueAt } = yield* readDueTimes(checkedAt);
      const until = wakeTime({ now, dueAt: [...dueAt, rulesAt], ...idle, shortestMs: settings.checkEveryMs });
      if (until === null || !(yield* recordSleep(lease.id, until, silentAfterMs(settings)))) return null;
      return { until, ms: until - now };
    });
  }

  /** A database can take seconds to start. The gate waits for that, so that no task takes it for an outage. */
  async #getUp(): Promise<number> {
    const { store, settings, health } = this.options;
    // If it is an outage, the tasks meet it next, and report it.
    await store
      .read(databaseTime, { alone: "time" })
      .catch((error) => settings.logger.warn({}, `The database has not woken. ${scrub(messageOf(error))}`));
    health.gate.closed = false;
    return settings.checkEveryMs;
  }
}
