import { checkRules } from "../alerts/check.js";
import type { Alert } from "../alerts/message.js";
import { type AlertSettings, alertSettings } from "../alerts/options.js";
import { claimMessage, recordSend } from "../alerts/outbox.js";
import { Rounds } from "../app/rounds.js";
import { HOUR } from "../base/duration.js";
import type { Database } from "../db/store.js";
import { takeTurn } from "../db/task-locks.js";
import type { Work } from "../db/work.js";
import { nextOpening } from "../engine/claim/limits/window.js";
import type { Duty } from "../engine/recover/task.js";
import { monitorDuty } from "../features/monitors/task.js";
import { readOutlook } from "../features/schedules/queries.js";
import { statsDuty } from "../features/stats/task.js";
import type { AllSettings } from "../ops/settings.js";
import { nextDeadline } from "./next-deadline.js";

/** The longest that the fake clock may jump between two checks. */
export const LONGEST_STRIDE_MS = 6 * HOUR;

/** An alert that would have been sent. */
export interface CapturedAlert extends Alert {
  /** The names of the channels that it was for. */
  channels: string[];
}

/** A watchdog that checks when it is told to, and keeps the alerts in place of sending them. */
export class HandWatchdog {
  readonly alerts: CapturedAlert[] = [];
  readonly #db: Database;
  readonly #settings: AllSettings;
  readonly #alertSettings: AlertSettings;
  readonly #duties: Duty[];
  #opensAt = Number.NEGATIVE_INFINITY;

  constructor(db: Database, settings: AllSettings) {
    this.#db = db;
    this.#settings = settings;
    this.#alertSettings = alertSettings(settings.alerts, settings.environment);
    this.#duties = [
      // A jump of the clock is no outage, after which monitors would be given extra time.
      monitorDuty(db, { ...settings, workerTimeoutMs: LONGEST_STRIDE_MS }),
      ...new Rounds(db, settings, () => {}).feeding,
      statsDuty(db, settings),
    ];
  }

  /** Does all that is due at `now`. Returns the next time at which something is known to fall due. */
  async check(now: number): Promise<number> {
    const db = this.#db;
    await db.write(() => takeTurn("watchdog", 0));
    for (const duty of this.#duties) while ((await duty.runOnce()) <= 0);
    let rulesInMs = 0;
    while (rulesInMs <= 0) {
      const { nextInMs, sent } = await db.write(() => this.#checkAndDeliver());
      this.#capture(sent);
      rulesInMs = nextInMs;
    }
    const { dueInMs } = await db.read(() => readOutlook([]));
    const times = [now + rulesInMs, now + dueInMs, await db.read(nextDeadline), this.#nextOpening(now)];
    return Math.min(...times.filter((time) => time > now));
  }

  *#checkAndDeliver(): Work<{ nextInMs: number; sent: [string, Alert][] }> {
    const { nextInMs } = yield* checkRules(this.#alertSettings, this.#settings.rules);
    const sent: [string, Alert][] = [];
    for (const channel of this.#alertSettings.channels) {
      for (let message = yield* claimMessage(channel); message; message = yield* claimMessage(channel)) {
        yield* recordSend(message, { result: "sent" });
        sent.push([channel, message.alert]);
      }
    }
    return { nextInMs, sent };
  }

  #capture(sent: readonly [string, Alert][]): void {
    const captured = new Map<string, CapturedAlert>();
    for (const [channel, alert] of sent) {
      const key = JSON.stringify(alert);
      captured.set(key, { ...alert, channels: [...(captured.get(key)?.channels ?? []), channel] });
    }
    this.alerts.push(...captured.values());
  }

  #nextOpening(now: number): number {
    if (this.#opensAt <= now) {
      const windows = [...this.#settings.queues.values()].flatMap(({ window }) => window ?? []);
      this.#opensAt = Math.min(...windows.flatMap((window) => nextOpening(window, now) ?? []));
    }
    return this.#opensAt;
  }
}
