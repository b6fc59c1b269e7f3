import { type AlertConfig, alertSettings, STANDARD_ERROR } from "../core/alert-settings.js";
import { OVERDUE_MS } from "../core/delivery.js";
import { JobwardenError } from "../core/errors.js";
import type { Logger } from "../core/logger.js";
import { type AlertWork, findAlertWork } from "../store/alert-work.js";
import { isCodeFault, noteBrokenRule } from "../store/broken-rules.js";
import type { Definition } from "../store/definitions.js";
import type { Database } from "../store/store.js";
import { takeTurn } from "../store/turns.js";
import type { Work } from "../store/work.js";
import { Loop } from "../worker/loop.js";
import { standardError } from "./channels/standard-error.js";
import { type Checked, checkRules } from "./check.js";
import { copyStranded, dropAbandoned, pruneOnce } from "./leftovers.js";
import { OutageAlarm } from "./outage-alarm.js";
import { Quarantine, type Round } from "./quarantine.js";
import { rules } from "./rules/all.js";
import { Sender } from "./sender.js";
import { localSettings, type OwnAlerts, SETTINGS_NAME, settingsInForce } from "./settings.js";

export interface AlertingOptions {
  db: Database;
  logger: Logger;
  checkEveryMs: number;
  /** How long the database must fail before `database-unreachable` is sent. */
  workerTimeoutMs: number;
  own: OwnAlerts;
  /** Called after each round that has succeeded. */
  onChecked?: () => void;
}

export function alertDefinition(config: AlertConfig, environment: string): Definition {
  const yields = config.channels.size === 0;
  return { kind: "settings", name: SETTINGS_NAME, runs: false, yields, body: alertSettings(config, environment) };
}

/** Checks the rules in turn with the other processes, and delivers to the channels that this one has. */
export function startAlerting(options: AlertingOptions): { stop(): Promise<void> } {
  const { db, logger, checkEveryMs, workerTimeoutMs, own, onChecked } = options;
  const local = localSettings(own);
  const channels = new Map([...(own?.config.channels ?? []), [STANDARD_ERROR, standardError]]);
  const names = [...channels.keys()];
  const senders = [...channels].map(([name, channel]) => new Sender(name, channel, db, logger));
  const signs = rules.map((rule) => rule.signs);
  // By then a process with the channel has had many chances to take the message.
  const strandedMs = Math.min(OVERDUE_MS, Math.max(2_000, 12 * checkEveryMs));
  const alarm = new OutageAlarm({ settings: local, channels, logger, afterMs: workerTimeoutMs });
  const quarantine = new Quarantine(logger, Math.min(60_000, 12 * checkEveryMs));
  let followingUp = false;
  // This process may bring a channel that an open incident has not reached.
  let review = true;

  function wakeSenders(): void {
    for (const sender of senders) sender.wake();
  }

  function* checkInTurn(round: Round): Work<Checked | null> {
    // A little under the interval, or a timer that fires early would lose a whole one. A follow-up needs only the lock.
    if (!(yield* takeTurn("alerts", followingUp ? 0 : checkEveryMs * 0.9))) return null;
    if (round.skipped.size > 0) yield* noteBrokenRule();
    return yield* checkRules(yield* settingsInForce(own), rules, round);
  }

  async function findWork(): Promise<AlertWork> {
    const watch = { signs, channels: names, strandedMs, checkEveryMs, review };
    try {
      return await db.read(() => findAlertWork(watch));
    } catch (error) {
      if (!isCodeFault(error)) throw error;
      // A rule's sign may be at fault. The check then meets the same fault, and names the rule.
      return { ...(await db.read(() => findAlertWork({ ...watch, signs: [] }))), check: true };
    }
  }

  async function runOnce(): Promise<number> {
    const startedAt = Date.now();
    try {
      return await checkOnce();
    } catch (error) {
      // The stores raise only these. Any other is a fault in a rule, and says nothing about the database.
      if (error instanceof JobwardenError) alarm.failed(error, startedAt);
      throw error;
    }
  }

  async function checkOnce(): Promise<number> {
    const work = await findWork();
    if (work.send) wakeSenders();
    const due = work.check || quarantine.retryDue;
    const checked = due ? await quarantine.run((round) => db.write(() => checkInTurn(round))) : null;
    if (checked || !due) review = false;
    alarm.reached(work.outageSilencedMs);
    for (const { type, data } of checked?.alerts ?? []) {
      const level = type === "incident.resolved" || type === "incident.acknowledged" ? "info" : "warn";
      wakeSenders();
      logger[level]({ incident: data.id, type, rule: data.rule, subject: data.subject }, data.summary);
    }
    if (work.copy) await copyStranded(db, names, strandedMs);
    if (work.drop) await dropAbandoned(db, own, logger);
    const waitMs = Math.min(checkEveryMs, checked?.nextInMs ?? checkEveryMs);
    followingUp = waitMs < checkEveryMs;
    onChecked?.();
    return waitMs;
  }

  const checks = new Loop({ task: "check the alert rules", logger, runOnce, longestBackoffMs: workerTimeoutMs / 5 });
  const parts = [
    // In this order, or a last round could raise an alarm that nothing stops.
    { stop: () => checks.stop().then(() => alarm.stop()) },
    new Loop({ task: "prune old alerts", logger, runOnce: () => pruneOnce(db, logger) }),
    ...senders,
  ];
  return {
    async stop() {
      await Promise.all(parts.map((part) => part.stop()));
    },
  };
}
