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

/** Null in a process that was given only a database. It follows the published settings. */
export type OwnAlerts = { config: AlertConfig; environment: string } | null;

export const SETTINGS_NAME = "alerts";

/** What holds without asking the database. */
export function localSettings(own: OwnAlerts): AlertSettings {
  return alertSettings(own?.config ?? resolveAlerts(undefined), own?.environment ?? "unknown");
}

/** Those that this process can send to. */
export function localChannels(own: OwnAlerts): Map<string, Channel> {
  return new Map([...(own?.config.channels ?? []), [STANDARD_ERROR, standardError()]]);
}

export function* publishedSettings(): Work<AlertSettings | undefined> {
  return (yield* readDefinitions<AlertSettings>("settings")).get(SETTINGS_NAME);
}

/** A config without channels gives way to one that has some, or its process would swallow that one's alerts. */
export function* settingsInForce(own: OwnAlerts): Work<AlertSettings> {
  if (own && own.config.channels.size > 0) return localSettings(own);
  const published = yield* publishedSettings();
  const hasChannels = published?.channels.some((name) => name !== STANDARD_ERROR);
  return published && (hasChannels || !own) ? published : localSettings(own);
}

export interface AlertingSettings extends Settings {
  alerts: AlertConfig;
  /** The rules of all features. */
  rules: readonly Rule[];
  deadManUrl: URL | null;
}

export function ownAlerts({ configured, alerts, environment }: AlertingSettings): OwnAlerts {
  return configured ? { config: alerts, environment } : null;
}

export function alertDefinition({ alerts, environment }: AlertingSettings): Definition {
  const yields = alerts.channels.size === 0;
  return { kind: "settings", name: SETTINGS_NAME, runs: false, yields, body: alertSettings(alerts, environment) };
}
