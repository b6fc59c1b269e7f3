import {
  type AlertConfig,
  type AlertSettings,
  alertSettings,
  resolveAlerts,
  STANDARD_ERROR,
} from "../core/alert-settings.js";
import { OVERDUE_MS } from "../core/delivery.js";
import type { Logger } from "../core/logger.js";
import { findAlertWork } from "../store/alert-work.js";
import { type Definition, readDefinitions } from "../store/definitions.js";
import type { Database } from "../store/store.js";
import { takeTurn } from "../store/turns.js";
import type { Work } from "../store/work.js";
import { Loop } from "../worker/loop.js";
import { standardError } from "./channels/standard-error.js";
import { type Checked, checkRules, rules } from "./check.js";
import { copyStranded, pruneOnce } from "./leftovers.js";
import { Sender } from "./sender.js";

export interface AlertingOptions {
  db: Database;
  logger: Logger;
  checkEveryMs: number;
  /** Null in a process that was given only a database. It follows the published settings. */
  own: { config: AlertConfig; environment: string } | null;
  /** Called after each round that has succeeded. */
  onChecked?: () => void;
}

const SETTINGS_NAME = "alerts";

export function alertDefinition(config: AlertConfig, environment: string): Definition {
  return { kind: "settings", name: SETTINGS_NAME, runs: false, body: alertSettings(config, environment) };
}

/** Checks the rules in turn with the other processes, and delivers to the channels that this one has. */
export function startAlerting({ db, logger, checkEveryMs, own, onChecked }: AlertingOptions): {
  stop(): Promise<void>;
} {
  const channels = new Map([...(own?.config.channels ?? []), [STANDARD_ERROR, standardError]]);
  const names = [...channels.keys()];
  const senders = [...channels].map(([name, channel]) => new Sender(name, channel, db, logger));
  const signs = rules.map((rule) => rule.signs);
  // By then a process with the channel has had many chances to take the message.
  const strandedMs = Math.min(OVERDUE_MS, Math.max(2_000, 12 * checkEveryMs));
  let followingUp = false;

  function wakeSenders(): void {
    for (const sender of senders) sender.wake();
  }

  function* checkInTurn(): Work<Checked | null> {
    // A little under the interval, or a timer that fires early would lose a whole one. A follow-up needs only the lock.
    if (!(yield* takeTurn("alerts", followingUp ? 0 : checkEveryMs * 0.9))) return null;
    return yield* checkRules(own ? alertSettings(own.config, own.environment) : yield* publishedSettings());
  }

  async function runOnce(): Promise<number> {
    const work = await db.read(() => findAlertWork(signs, names, strandedMs));
    if (work.send) wakeSenders();
    const checked = work.check ? await db.write(checkInTurn) : null;
    for (const { type, data } of checked?.alerts ?? []) {
      const level = type === "incident.resolved" ? "info" : "warn";
      wakeSenders();
      logger[level]({ incident: data.id, type, rule: data.rule, subject: data.subject }, data.summary);
    }
    if (work.copy) await copyStranded(db, names, strandedMs);
    const waitMs = Math.min(checkEveryMs, checked?.nextInMs ?? checkEveryMs);
    followingUp = waitMs < checkEveryMs;
    onChecked?.();
    return waitMs;
  }

  const parts = [
    new Loop({ task: "check the alert rules", logger, runOnce }),
    new Loop({ task: "prune old alerts", logger, runOnce: () => pruneOnce(db, logger) }),
    ...senders,
  ];
  return {
    async stop() {
      await Promise.all(parts.map((part) => part.stop()));
    },
  };
}

function* publishedSettings(): Work<AlertSettings> {
  const published = (yield* readDefinitions<AlertSettings>("settings")).get(SETTINGS_NAME);
  return published ?? alertSettings(resolveAlerts(undefined), "unknown");
}
