import { JobwardenError, messageOf } from "../base/errors.js";
import type { Logger } from "../base/logger.js";
import { Loop } from "../base/loop.js";
import { scrub } from "../base/secrets/scrub.js";
import { isCodeFault } from "../db/faults.js";
import type { Database } from "../db/store.js";
import { takeTurn } from "../db/task-locks.js";
import type { Work } from "../db/work.js";
import type { Definition } from "../engine/job/definitions.js";
import type { Passenger } from "../engine/recover/task.js";
import { type AlertWatch, type AlertWork, alertWorkColumns, findAlertWork, toAlertWork } from "./alert-work.js";
import { type Checked, checkRules } from "./check.js";
import { copyStranded, dropAbandoned, pruneOnce } from "./cleanup.js";
import { OVERDUE_MS } from "./delivery.js";
import { logAlert } from "./dispatch.js";
import { type AlertConfig, alertSettings } from "./options.js";
import { OutageAlarm } from "./outage-alarm.js";
import { Quarantine, type Round } from "./quarantine.js";
import type { Rule } from "./rule.js";
import { Sender } from "./sender.js";
import { localChannels, localSettings, type OwnAlerts, SETTINGS_NAME, settingsInForce } from "./settings.js";
import { noteBrokenRule } from "./watch.js";
import { brokenRuleRetryMs } from "./watchdog-silence.js";

/** How late the watchdog's check may be before alerting asks for itself. */
const LONGEST_PATIENCE_MS = 500;

interface AlertingOptions {
  db: Database;
  logger: Logger;
  checkEveryMs: number;
  /** How long the database must fail before `database-unreachable` is sent. */
  workerTimeoutMs: number;
  own: OwnAlerts;
  rules: readonly Rule[];
  /** Called after each round that has succeeded. */
  onChecked?: () => void;
}

export function alertDefinition(config: AlertConfig, environment: string): Definition {
  const yields = config.channels.size === 0;
  return { kind: "settings", name: SETTINGS_NAME, runs: false, yields, body: alertSettings(config, environment) };
}

/** Checks the rules in turn with the other processes, and delivers to the channels that this one has. */
export function startAlerting(options: AlertingOptions): Passenger & { stop(): Promise<void> } {
  const { db, logger, checkEveryMs, workerTimeoutMs, own, rules, onChecked } = options;
  const local = localSettings(own);
  const channels = localChannels(own);
  const names = [...channels.keys()];
  const senders = [...channels].map(([name, channel]) => new Sender(name, channel, db, logger));
  const signs = [...new Set(rules.map((rule) => rule.signs))];
  // By then a process with the channel has had many chances to take the message.
  const strandedMs = Math.min(OVERDUE_MS, Math.max(2_000, 12 * checkEveryMs));
  const alarm = new OutageAlarm({ settings: local, channels, logger, afterMs: workerTimeoutMs });
  const quarantine = new Quarantine(logger, brokenRuleRetryMs(checkEveryMs));
  let followingUp = false;
  // This process may bring a channel that an open incident has not reached.
  let review = true;
  /** What the watchdog's check has just found, which saves the next round its query. */
  let heard: AlertWork | null = null;
  /** From when on that is welcome: not during a round or an outage, nor so soon after a turn that the next is refused. */
  let listensFrom = Number.POSITIVE_INFINITY;
  let riding = false;
  const watch = (): AlertWatch => ({ signs, channels: names, strandedMs, checkEveryMs, review });

  function wakeSenders(): void {
    for (const sender of senders) sender.wake();
  }

  function* checkInTurn(round: Round, onlyOpen: boolean): Work<Checked | null> {
    // A little under the interval, or a timer that fires early would lose a whole one. A follow-up needs only the lock.
    if (!(yield* takeTurn("alerts", followingUp ? 0 : checkEveryMs * 0.9))) return null;
    if (round.skipped.size > 0) yield* noteBrokenRule();
    return yield* checkRules(yield* settingsInForce(own), rules, round, onlyOpen);
  }

  async function findWork(): Promise<AlertWork> {
    try {
      return await db.read(() => findAlertWork(watch()), { alone: "alert work" });
    } catch (error) {
      if (!isCodeFault(error)) throw error;
      // A rule's sign may be at fault. The check then meets the same fault, and names the rule.
      return { ...(await db.read(() => findAlertWork({ ...watch(), signs: [] }))), check: true, signs: true };
    }
  }

  async function runOnce(): Promise<number> {
    const startedAt = Date.now();
    try {
      return await checkOnce();
    } catch (error) {
      // The stores raise only these. Any other is a fault in a rule, and says nothing about the database.
      if (error instanceof JobwardenError) alarm.failed(error, startedAt);
      // The database works and so does the watchdog, so only this note tells the health probe and the status.
      if (isCodeFault(error))
        await db.write(noteBrokenRule).catch((fault) => logger.debug({}, scrub(messageOf(fault))));
      throw error;
    }
  }

  async function checkOnce(): Promise<number> {
    const told = heard;
    heard = null;
    riding = told !== null;
    listensFrom = Number.POSITIVE_INFINITY;
    const work = told ?? (await findWork());
    const foundAt = performance.now();
    if (work.send) wakeSenders();
    const due = work.check || quarantine.retryDue;
    const onlyOpen = !work.signs && quarantine.empty;
    const checked = due ? await quarantine.run((round) => db.write(() => checkInTurn(round, onlyOpen))) : null;
    if (checked || !due) review = false;
    alarm.reached(work.outageSilencedMs);
    for (const alert of checked?.alerts ?? []) {
      wakeSenders();
      logAlert(logger, alert);
    }
    if (work.copy) await copyStranded(db, names, strandedMs);
    if (work.drop) await dropAbandoned(db, own, logger);
    const waitMs = Math.min(checkEveryMs, checked?.nextInMs ?? checkEveryMs);
    followingUp = waitMs < checkEveryMs;
    onChecked?.();
    listensFrom = checked ? foundAt + checkEveryMs * 0.9 : 0;
    return told && !followingUp ? waitMs + Math.min(checkEveryMs, LONGEST_PATIENCE_MS) : waitMs;
  }

  const checks = new Loop({ task: "check the alert rules", logger, runOnce, longestBackoffMs: workerTimeoutMs / 5 });
  const parts = [
    // In this order, or a last round could raise an alarm that nothing stops.
    { stop: () => checks.stop().then(() => alarm.stop()) },
    new Loop({ task: "prune old alerts", logger, runOnce: () => pruneOnce(db, logger) }),
    ...senders,
  ];
  return {
    columns: () => alertWorkColumns(watch()),
    hear(row) {
      if (performance.now() < listensFrom) return;
      // A failed check starts a round too, once, which finds out whether the database is away.
      if (!row && !riding) return;
      heard = row && toAlertWork(row);
      checks.wake();
    },
    async stop() {
      await Promise.all(parts.map((part) => part.stop()));
    },
  };
}
