import { setTimeout as sleep } from "node:timers/promises";
import type { Logger } from "../base/logger.js";
import type { Database } from "../db/store.js";
import { takeTurn } from "../db/task-locks.js";
import type { Work } from "../db/work.js";
import { findAlertWork } from "./alert-work.js";
import { type Checked, checkRules } from "./check.js";
import { copyStranded, dropAbandoned } from "./cleanup.js";
import { OVERDUE_MS, SEND_TIMEOUT_MS } from "./delivery.js";
import { logAlert } from "./dispatch.js";
import type { Channel } from "./options.js";
import { claimMessage, recordSend } from "./outbox.js";
import { Quarantine, type Round } from "./quarantine.js";
import type { Rule } from "./rule.js";
import { send } from "./sender.js";
import { localChannels, type OwnAlerts, settingsInForce } from "./settings.js";
import { noteBrokenRule } from "./watch.js";

const TURN_WAIT_MS = 50;
const MOST_TRIES = 100;

/** Alerting without loops, for a process that does each round itself and then ends. */
export class AlertRounds {
  /** The messages that channels have taken. */
  sent = 0;
  readonly #channels: ReadonlyMap<string, Channel>;
  readonly #quarantine: Quarantine;

  constructor(
    private readonly db: Database,
    private readonly logger: Logger,
    private readonly own: OwnAlerts,
    private readonly rules: readonly Rule[],
  ) {
    this.#channels = localChannels(own);
    this.#quarantine = new Quarantine(logger, 60_000);
  }

  /**
   * Checks the rules, and resolves to whether it got through them. The `last` check holds nothing back for `groupWait`,
   * since nobody would be left to send it.
   */
  async check({ last }: { last: boolean }, late: AbortSignal): Promise<boolean> {
    const { db, logger, own, rules } = this;
    function* checkInTurn(round: Round): Work<Checked | null> {
      if (!(yield* takeTurn("alerts", 0))) return null;
      if (round.skipped.size > 0) yield* noteBrokenRule();
      const settings = yield* settingsInForce(own);
      return yield* checkRules(last ? { ...settings, groupWaitMs: 0 } : settings, rules, round);
    }
    for (let tries = 1; tries <= MOST_TRIES; tries++) {
      const checked = await this.#quarantine.run((round) => db.write(() => checkInTurn(round)));
      for (const alert of checked?.alerts ?? []) logAlert(logger, alert);
      if (checked && checked.nextInMs > 0) return true;
      if (late.aborted || !(checked || last)) break;
      // The check of another process may have begun before this one's jobs ended.
      if (!checked) await sleep(TURN_WAIT_MS);
    }
    return false;
  }

  /** Sends what is due to all channels side by side. What one does not take stays in the outbox. */
  async deliver(stopped: AbortSignal): Promise<void> {
    const { db, logger, own } = this;
    const results = await Promise.allSettled([...this.#channels].map((each) => this.#deliverTo(...each, stopped)));
    for (const result of results) if (result.status === "rejected") throw result.reason;
    const channels = [...this.#channels.keys()];
    const work = await db.read(() => findAlertWork({ signs: [], channels, strandedMs: OVERDUE_MS, checkEveryMs: 0 }));
    if (work.copy) await copyStranded(db, channels, OVERDUE_MS);
    if (work.drop) await dropAbandoned(db, own, logger);
  }

  async #deliverTo(name: string, channel: Channel, stopped: AbortSignal): Promise<void> {
    const { db, logger } = this;
    while (!stopped.aborted) {
      const message = await db.write(() => claimMessage(name));
      if (!message) return;
      const outcome = await send({ name, channel, logger, stopped }, message, SEND_TIMEOUT_MS);
      await db.write(() => recordSend(message, outcome));
      // A channel that hangs would otherwise cost its timeout for every message.
      if (outcome.result !== "sent") return;
      this.sent++;
    }
  }
}
