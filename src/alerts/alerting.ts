import { setTimeout as sleep } from "node:timers/promises";
import { JobwardenError, messageOf } from "../base/errors.js";
import { after, Loop } from "../base/loop.js";
import { scrub } from "../base/secrets/scrub.js";
import { isCodeFault } from "../db/faults.js";
import { type Sql, sql } from "../db/sql.js";
import type { Database } from "../db/store.js";
import { takeTaskLock } from "../db/task-locks.js";
import { type AlertWatch, type AlertWork, anyAlertWork, findAlertWork } from "./alert-work.js";
import { type Checked, checkRules } from "./check.js";
import { copyStranded, dropAbandoned } from "./cleanup.js";
import { OVERDUE_MS } from "./delivery.js";
import { logAlert } from "./dispatch.js";
import type { Channel } from "./options.js";
import { OutageAlarm } from "./outage-alarm.js";
import { Quarantine } from "./quarantine.js";
import { Sender, STOP_GRACE_MS } from "./sender.js";
import {
  type AlertingSettings,
  localChannels,
  localSettings,
  type OwnAlerts,
  ownAlerts,
  settingsInForce,
} from "./settings.js";
import { brokenRuleRetryMs, noteBrokenRule } from "./watch.js";

const LOCK_WAIT_MS = 50;
const MOST_TRIES = 100;

/** Alerting as it runs for ever. */
export interface AlertLoops {
  /** Holds whenever there may be something to do. */
  readonly precondition: Sql;
  /** Takes the answer to that. */
  answer(holds: boolean): void;
  /** The watchdog's check has failed, so the database may be away. */
  suspect(error: unknown, startedAt: number): void;
  stop(): Promise<void>;
}

/** Checks the rules, one process at a time, and delivers to the channels that this process has. */
export class Alerting {
  readonly #own: OwnAlerts;
  readonly #senders: Sender[];
  readonly #quarantine: Quarantine;

  constructor(
    private readonly db: Database,
    private readonly settings: AlertingSettings,
    private readonly channels: ReadonlyMap<string, Channel> = localChannels(ownAlerts(settings)),
  ) {
    const { logger, checkEveryMs } = settings;
    this.#own = ownAlerts(settings);
    this.#senders = [...channels].map(([name, channel]) => new Sender(db, { name, channel, logger }));
    this.#quarantine = new Quarantine(logger, brokenRuleRetryMs(checkEveryMs));
  }

  /** The messages that channels have taken. */
  get sent(): number {
    return this.#senders.reduce((sum, { sent }) => sum + sent, 0);
  }

  /**
   * Checks the rules until nothing more is due. Resolves to the wait until something is, or to null if it did not get
   * through them. The `last` check holds nothing back for `groupWait`, since nobody would be left to send it.
   */
  async checkNow({ last }: { last: boolean }, late: AbortSignal): Promise<number | null> {
    for (let tries = 1; tries <= MOST_TRIES; tries++) {
      const checked = await this.#check({ everyMs: 0, last });
      if (checked && checked.nextInMs > 0) return checked.nextInMs;
      if (late.aborted || !(checked || last)) break;
      // The check of another process may have begun before this one's jobs ended.
      if (!checked) await sleep(LOCK_WAIT_MS);
    }
    return null;
  }

  /** Sends what is due to all channels side by side. What one does not take stays in the outbox. */
  async deliverNow(stopped: AbortSignal): Promise<void> {
    const deliverAll = async (sender: Sender) => {
      // A channel that hangs would otherwise cost its timeout for every message.
      while (!stopped.aborted && (await sender.deliverOne(stopped))?.result === "sent");
    };
    const results = await Promise.allSettled(this.#senders.map(deliverAll));
    for (const result of results) if (result.status === "rejected") throw result.reason;
    const watch = { preconditions: [], channels: [...this.channels.keys()], strandedMs: OVERDUE_MS, checkEveryMs: 0 };
    await this.#cleanUp(await this.#findWork(watch), watch);
  }

  /** `onHealthy` is called after each round that has succeeded, or was not needed. */
  runForever(onHealthy: () => void = () => {}): AlertLoops {
    const { db, settings, channels } = this;
    const { logger, checkEveryMs, workerTimeoutMs, rules } = settings;
    const alarm = new OutageAlarm({ settings: localSettings(this.#own), channels, logger, afterMs: workerTimeoutMs });
    const senders = this.#startSenders();
    const watch = {
      preconditions: [...new Set(rules.map((rule) => rule.precondition))],
      channels: [...channels.keys()],
      // By then a process with the channel has had many chances to take the message.
      strandedMs: Math.min(OVERDUE_MS, Math.max(2_000, 12 * checkEveryMs)),
      checkEveryMs,
      // This process may bring a channel that an open incident has not reached.
      review: true,
    };
    // A little under the interval, or a timer that fires early would lose a whole one.
    const everyMs = checkEveryMs * 0.9;
    /** Until then the lock would refuse another check. */
    let restsUntil = 0;
    let followingUp = false;
    let healthy = false;
    let silenced = false;

    const round = async (): Promise<number> => {
      const work = await this.#findWork(watch);
      if (work.send) senders.wake();
      const due = work.check || this.#quarantine.retryDue;
      const restMs = due && !followingUp ? restsUntil - performance.now() : 0;
      if (restMs > 0) return restMs;
      const onlyOpen = !work.news && this.#quarantine.empty;
      const checked = due ? await this.#check({ everyMs: followingUp ? 0 : everyMs, onlyOpen }) : null;
      if (checked) restsUntil = performance.now() + everyMs;
      if (checked || !due) watch.review = false;
      alarm.reached(work.outageSilencedMs);
      silenced = work.outageSilencedMs > 0;
      if (checked?.alerts.length) senders.wake();
      await this.#cleanUp(work, watch);
      healthy = true;
      onHealthy();
      followingUp = checked !== null && checked.nextInMs < checkEveryMs;
      return checked && followingUp ? checked.nextInMs : Number.POSITIVE_INFINITY;
    };
    const loop = new Loop({
      task: "check the alert rules",
      logger,
      longestBackoffMs: workerTimeoutMs / 5,
      async runOnce() {
        const startedAt = Date.now();
        healthy = false;
        return round().catch(async (error: unknown) => {
          // The stores raise only these. Any other is a fault in a rule, and says nothing about the database.
          if (error instanceof JobwardenError) alarm.failed(error, startedAt);
          // The database works and so does the watchdog, so only this note tells the health probe and the status.
          if (isCodeFault(error))
            await db.write(noteBrokenRule).catch((fault) => logger.debug({}, scrub(messageOf(fault))));
          throw error;
        });
      },
    });
    const quarantine = this.#quarantine;
    return {
      get precondition() {
        // The end of a silence has to reach the alarm before an outage does.
        return silenced || quarantine.retryDue ? sql`true` : anyAlertWork(watch);
      },
      answer(holds) {
        if (holds) loop.wake();
        else if (healthy) onHealthy();
      },
      suspect(error, startedAt) {
        // A round that is under way or has failed tells the alarm by itself.
        if (healthy && !isCodeFault(error)) alarm.failed(error, startedAt);
        healthy = false;
        loop.wake();
      },
      async stop() {
        // The loop before the alarm, or a last round could raise one that nothing stops.
        await Promise.all([loop.stop().then(() => alarm.stop()), senders.stop()]);
      },
    };
  }

  #startSenders(): { wake(): void; stop(): Promise<void> } {
    const stopped = new AbortController();
    // A loop runs once as it starts, but only a wake says that there is something to send.
    let woken = false;
    const loops = this.#senders.map((sender) => {
      const runOnce = async () => (woken && (await sender.deliverOne(stopped.signal)) ? 0 : Number.POSITIVE_INFINITY);
      return new Loop({ task: `deliver alerts to "${sender.to.name}"`, logger: this.settings.logger, runOnce });
    });
    return {
      wake() {
        woken = true;
        for (const loop of loops) loop.wake();
      },
      async stop() {
        const cancel = after(STOP_GRACE_MS, () => stopped.abort());
        await Promise.all(loops.map((loop) => loop.stop()));
        cancel();
      },
    };
  }

  /** Null if another process holds the lock, or has checked within `everyMs`. */
  async #check({
    everyMs,
    last,
    onlyOpen,
  }: {
    everyMs: number;
    last?: boolean;
    onlyOpen?: boolean;
  }): Promise<Checked | null> {
    const { logger, rules, hooks } = this.settings;
    const own = this.#own;
    const checked = await this.#quarantine.run((round) =>
      this.db.write(function* () {
        if (!(yield* takeTaskLock("alerts", everyMs))) return null;
        if (round.skipped.size > 0) yield* noteBrokenRule();
        const inForce = yield* settingsInForce(own);
        return yield* checkRules(last ? { ...inForce, groupWaitMs: 0 } : inForce, rules, { hooks, round, onlyOpen });
      }),
    );
    for (const alert of checked?.alerts ?? []) logAlert(logger, alert);
    return checked;
  }

  async #findWork(watch: AlertWatch): Promise<AlertWork> {
    try {
      return await this.db.read(() => findAlertWork(watch), { alone: "alert work" });
    } catch (error) {
      if (!isCodeFault(error)) throw error;
      // A rule's condition may be at fault. The check then meets the same fault, and names the rule.
      return { ...(await this.db.read(() => findAlertWork({ ...watch, preconditions: [] }))), check: true, news: true };
    }
  }

  async #cleanUp({ copy, drop }: AlertWork, { channels, strandedMs }: AlertWatch): Promise<void> {
    if (copy) await copyStranded(this.db, channels, strandedMs);
    if (drop) await dropAbandoned(this.db, this.#own, this.settings.logger);
  }
}
