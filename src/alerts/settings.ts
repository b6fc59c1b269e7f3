import type { Work } from "../db/work.js";
import { type Definition, readDefinitions } from "../engine/job/definitions.js";
import type { Settings } from "../engine/settings.js";
import { standardError } from "./channels/standard-error.js";
import {
  type AlertConfig,
  type AlertSettings,
  alertSettings,
  type Channel,
  resolveAlerts,
  STANDARD_ERROR,
} from "./options.js";
import type { Rule } from "./rule.js";

export const SETTINGS_NAME = "alerts";

export interface AlertingSettings extends Settings {
  alerts: AlertConfig;
  /** The rules of all features. */
  rules: readonly Rule[];
  deadManUrl: URL | null;
}

/** What holds without asking the database. A process that was given only a database has the defaults. */
export function localSettings(own: AlertingSettings | null): AlertSettings {
  if (own?.configured) return alertSettings(own.alerts, own.environment);
  return alertSettings(resolveAlerts(undefined), "unknown");
}

/** Those that this process can send to. */
export function localChannels({ configured, alerts }: AlertingSettings): Map<string, Channel> {
  return new Map([...(configured ? alerts.channels : []), [STANDARD_ERROR, standardError()]]);
}

export function* publishedSettings(): Work<AlertSettings | undefined> {
  return (yield* readDefinitions<AlertSettings>("settings")).get(SETTINGS_NAME);
}

/** A config without channels gives way to one that has some, or its process would swallow that one's alerts. */
export function* settingsInForce(own: AlertingSettings): Work<AlertSettings> {
  if (own.configured && own.alerts.channels.size > 0) return localSettings(own);
  const published = yield* publishedSettings();
  const hasChannels = published?.channels.some((name) => name !== STANDARD_ERROR);
  return published && (hasChannels || !own.configured) ? published : localSettings(own);
}

export function alertDefinition({ alerts, environment }: AlertingSettings): Definition {
  const yields = alerts.channels.size === 0;
  return { kind: "settings", name: SETTINGS_NAME, runs: false, yields, body: alertSettings(alerts, environment) };
}
