import { unsetChannels } from "../../alerts/channels/unset.js";
import { UsageError } from "../../base/errors.js";
import { lacksKey, SET_A_KEY } from "../../base/secrets/seal.js";
import type { AllSettings } from "../settings.js";

type Role = "worker" | "watchdog";

/** What keeps a process from starting, most of it only in production. One that was given only a database follows the others' settings. */
export function productionFaults({ production, configured, alerts, keyring }: AllSettings, role: Role): string[] {
  const faults = unsetChannels(alerts.channels);
  if (!production || !configured) return faults;
  if (alerts.channels.size === 0) {
    faults.push(
      "Production needs an alert channel, or nobody hears of a failed job. Add one under alerts.channels, and check " +
        "that its variable is set. To use only the log, say alerts: { channels: { log: standardError() } }.",
    );
  }
  if (role === "worker" && lacksKey(keyring)) {
    faults.push(`Production needs an encryption key, or the secrets in jobs are stored unsealed. ${SET_A_KEY}`);
  }
  return faults;
}

export function requireProductionSettings(settings: AllSettings, role: Role): void {
  const faults = productionFaults(settings, role);
  if (faults.length > 0) throw new UsageError(`The ${role} did not start. ${faults.join(" ")}`, { code: "not-set" });
}
