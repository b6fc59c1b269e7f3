import { type AlertConfig, type AlertSettings, alertSettings, resolveAlerts } from "../core/alert-settings.js";
import { readDefinitions } from "../store/definitions.js";
import type { Work } from "../store/work.js";

/** Null in a process that was given only a database. It follows the published settings. */
export type OwnAlerts = { config: AlertConfig; environment: string } | null;

export const SETTINGS_NAME = "alerts";

/** What holds without asking the database. */
export function localSettings(own: OwnAlerts): AlertSettings {
  return alertSettings(own?.config ?? resolveAlerts(undefined), own?.environment ?? "unknown");
}

export function* publishedSettings(): Work<AlertSettings | undefined> {
  return (yield* readDefinitions<AlertSettings>("settings")).get(SETTINGS_NAME);
}
