import { distinct } from "../base/collections.js";
import { JobwardenError, messageOf } from "../base/errors.js";
import { Loop } from "../base/loop.js";
import { scrub } from "../base/secrets/scrub.js";
import { type Sql, sql } from "../db/sql.js";
import type { Database } from "../db/store.js";
import { isCodeFault } from "../db/store.js";
import type { Watched } from "../engine/recover/watchdog.js";
import { type AlertWatch, anyAlertWork, findAlertWork } from "./alert-work.js";
import type { CheckRunner } from "./check-runner.js";
import { cleanUp } from "./cleanup.js";
import { OVERDUE_MS } from "./delivery.js";
import { OutageAlarm } from "./outage-alarm.js";
import type { Sender, SendLoop } from "./sender.js";
import type { AlertingSettings } from "./settings.js";
import { noteBrokenRule } from "./watch.js";

/** Alerting as it runs for ever. The watchdog's check asks about its precondition, and so wakes it. */
export class AlertLoop implements Watched {
  readonly #alarm: OutageAlarm;
  readonly #sendLoops: SendLoop[];
  readonly #watch: AlertWatch;
  readonly #loop: Loop;
  /** Until then the task lock would refuse another check. */
  #restsUntil = 0;
  /** The last check has asked for another before the interval is over. */
  #followingUp = false;
  #healthy = false;
  #outageSilenced = false;

  constructor(
    private readonly db: Database,
    private readonly settings: AlertingSettings,
    private readonly checks: CheckRunner,
    senders: readonly Sender[],
    private readonly onHealthy: () => void,
  ) {
    const { logger, checkEveryMs, workerTimeoutMs, rules } = settings;
    const destinations = senders.map(({ to }) => to);
    this.#alarm = new OutageAlarm(settings, destinations);
    this.#sendLoops = senders.map((sender) => sender.runForever());
    this.#watch = {
      preconditions: distinct(rules.map((rule) => rule.precondition)),
      channels: destinations.map(({ name }) => name),
      // By then a process with the channel has had many chances to take the message.
      strandedMs: Math.min(OVERDUE_MS, Math.max(2_000, 12 * checkEveryMs)),
      checkEveryMs,
      // This process may bring a channel that an open incident has not reached.
      review: true,
    };
    const runOnce = () => this.#runOnce();
    this.#loop = new Loop({ task: "check the alert rules", logger, longestBackoffMs: workerTimeoutMs / 5, runOnce });
  }

  get precondition(): Sql {
    // The end of a silence has to reach the alarm before an outage does.
    return this.#outageSilenced || this.checks.retryDue ? sql`true` : anyAlertWork(this.#watch);
  }

  answer(holds: boolean): void {
    if (holds) this.#loop.wake();
    else if (this.#healthy) this.onHealthy();
  }

  /** The watchdog's check has failed, so the database may be away. */
  suspect(error: unknown, startedAt: number): void {
    // A round that is under way or has failed tells the alarm by itself.
    if (this.#healthy && !isCodeFault(error)) this.#alarm.failed(error, startedAt);
    this.#healthy = false;
    this.#loop.wake();
  }

  async stop(): Promise<void> {
    // The loop before the alarm, or a last round could raise an alert that is neither sent nor logged as unsent.
    const checking = this.#loop.stop().then(() => this.#alarm.stop());
    await Promise.all([checking, ...this.#sendLoops.map((loop) => loop.stop())]);
  }

  async #runOnce(): Promise<number> {
    const startedAt = Date.now();
    this.#healthy = false;
    try {
      return await this.#round();
    } catch (error) {
      // The stores raise only these. Any other is a fault in a rule, and says nothing about the database.
      if (error instanceof JobwardenError) this.#alarm.failed(error, startedAt);
      if (isCodeFault(error)) {
        // The database works and so does the watchdog, so only this note tells the health probe and the status.
        await this.db.write(noteBrokenRule).catch((fault) => this.settings.logger.debug({}, scrub(messageOf(fault))));
      }
      throw error;
    }
  }

  async #round(): Promise<number> {
    const { db, settings, checks } = this;
    const work = await findAlertWork(db, this.#watch);
    if (work.send) this.#wakeSenders();
    const due = work.check || checks.retryDue;
    const restMs = due && !this.#followingUp ? this.#restsUntil - performance.now() : 0;
    if (restMs > 0) return restMs;
    // A little under the interval, or a timer that fires early would lose a whole one.
    const everyMs = settings.checkEveryMs * 0.9;
    const checked = due ? await checks.run({ everyMs: this.#followingUp ? 0 : everyMs, noNews: !work.news }) : null;
    if (checked) this.#restsUntil = performance.now() + everyMs;
    if (checked || !due) this.#watch.review = false;
    this.#alarm.reached(work.outageSilencedMs);
    this.#outageSilenced = work.outageSilencedMs > 0;
    if (checked?.alerts.length) this.#wakeSenders();
    await cleanUp(db, settings, this.#watch, work);
    this.#healthy = true;
    this.onHealthy();
    this.#followingUp = checked !== null && checked.nextInMs < settings.checkEveryMs;
    return checked && this.#followingUp ? checked.nextInMs : Number.POSITIVE_INFINITY;
  }

  #wakeSenders(): void {
    for (const loop of this.#sendLoops) loop.wake();
  }
}
