import type { Alert } from "./alert-message.js";
import { type Duration, parseDuration } from "./duration.js";
import { UsageError } from "./errors.js";
import { readName, readOptions, readRecord } from "./options.js";
import { type RulesOptions, type RulesSettings, resolveRules } from "./rule-options.js";

/** A place that alerts go to, as `webhook()` makes it. */
export interface Channel {
  /** Resolves once the other side has the alert. After a rejection it is called again later, with the same `id`. */
  send(alert: Alert, delivery: { id: string; signal: AbortSignal }): Promise<void>;
}

export interface AlertOptions {
  /** By a name of your choice. With none, alerts go to standard error. */
  channels?: Record<string, Channel>;
  /** How long a message waits, so that one covers a whole burst of failures. Default 30 s. */
  groupWait?: Duration;
  /** How long after a message more of the same is no news. Default 15 min. */
  cooldown?: Duration;
  /** The quiet time that ends an incident about a rate, an age or pressure. Default 10 min. */
  resolveAfter?: Duration;
  /** Switches rules on or off, also for single jobs or queues. `slow` is off unless set; the others are on. */
  rules?: RulesOptions;
}

export interface AlertTimings {
  groupWaitMs: number;
  cooldownMs: number;
  resolveAfterMs: number;
}

export interface AlertConfig extends AlertTimings {
  channels: ReadonlyMap<string, Channel>;
  rules: RulesSettings;
}

/** What is published for processes without the config. A channel is only a name here, since its URL is a secret. */
export interface AlertSettings extends AlertTimings {
  environment: string;
  channels: string[];
  rules: RulesSettings;
}

/** The channel that every process has. */
export const STANDARD_ERROR = "standard-error";

export function resolveAlerts(options: unknown): AlertConfig {
  const given = readOptions(options, "alerts", ["channels", "groupWait", "cooldown", "resolveAfter", "rules"]);
  return {
    channels: new Map(Object.entries(readRecord(given.channels, "alerts.channels")).map(readChannel)),
    groupWaitMs: parseDuration(given.groupWait ?? "30s", "alerts.groupWait"),
    cooldownMs: parseDuration(given.cooldown ?? "15m", "alerts.cooldown"),
    resolveAfterMs: parseDuration(given.resolveAfter ?? "10m", "alerts.resolveAfter"),
    rules: resolveRules(given.rules),
  };
}

function readChannel([name, value]: [string, unknown]): [string, Channel] {
  if (name === "send" && typeof value === "function") {
    throw new UsageError("alerts.channels is a channel without a name. Write channels: { oncall: webhook({ url }) }.");
  }
  if (readName(name, "alerts.channels: the name") === STANDARD_ERROR) {
    throw new UsageError(`alerts.channels: the name "${name}" belongs to the built-in channel. Choose another.`);
  }
  if (typeof (value as Partial<Channel> | null | undefined)?.send !== "function") {
    throw new UsageError(`alerts.channels.${name} is not a channel. Make one with webhook({ url }).`);
  }
  return [name, value as Channel];
}

export function alertSettings(config: AlertConfig, environment: string): AlertSettings {
  const { groupWaitMs, cooldownMs, resolveAfterMs, rules } = config;
  const channels = config.channels.size > 0 ? [...config.channels.keys()] : [STANDARD_ERROR];
  return { environment, channels, groupWaitMs, cooldownMs, resolveAfterMs, rules };
}
