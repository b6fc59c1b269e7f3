import type { Logger } from "../base/logger.js";
import type { Work } from "../db/work.js";
import { buildDigest, decideBrake, type Held } from "./flood-brake.js";
import {
  dropHeldAlerts,
  holdAlert,
  markDigested,
  readDueDigests,
  readTraffic,
  releaseLeaderless,
} from "./held-alerts.js";
import type { Incident } from "./incident.js";
import { type Alert, buildAlert, type IncidentAlertType, type IncidentDetails } from "./message.js";
import type { AlertSettings } from "./options.js";
import { addToOutbox } from "./outbox.js";
import { readIncidents } from "./queries.js";

export function alertAbout(
  type: IncidentAlertType,
  incident: Incident & { details: IncidentDetails },
  { environment, dashboardUrl }: AlertSettings,
  now: number,
): Alert {
  return buildAlert(type, incident, environment, now, dashboardUrl);
}

/** Hands an alert to each channel's outbox, or to its flood brake. */
export function* dispatch(alert: Alert, to: readonly string[], { channels, floodBrake }: AlertSettings): Work<void> {
  // A channel that was told and has since left the config could never take the message.
  const present = to.filter((channel) => channels.includes(channel));
  for (const { channel, ...traffic } of yield* readTraffic(alert, present, floodBrake.perMs)) {
    const { action } = decideBrake(alert, traffic, floodBrake);
    if (action === "hold") {
      yield* holdAlert(alert, channel, floodBrake.perMs);
      continue;
    }
    yield* addToOutbox(alert, channel, { exempt: action === "exempt" });
    if (traffic.holding && alert.type === "incident.resolved") yield* dropHeldAlerts(alert.data.id, channel);
  }
}

export function* dispatchDigests(settings: AlertSettings, now: number): Work<Alert[]> {
  yield* releaseLeaderless();
  const due = yield* readDueDigests();
  const digests: Alert[] = [];
  for (const channel of new Set(due.map((each) => each.channel))) {
    const own = new Map(due.filter((each) => each.channel === channel).map((each) => [each.incidentId, each]));
    const [first, ...others] = (yield* readIncidents([...own.keys()])).map((incident): Held => {
      const { messages = 0, since = now } = own.get(incident.id) ?? {};
      const state = incident.resolvedAt !== null ? "resolved" : incident.acknowledgement ? "acknowledged" : "open";
      return { alert: alertAbout("incident.reminder", incident, settings, now), state, messages, since };
    });
    if (!first) {
      for (const incidentId of own.keys()) yield* dropHeldAlerts(incidentId, channel);
      continue;
    }
    const digest = buildDigest([first, ...others], now);
    const listed = (digest.data.incidents ?? []).map(({ id }) => id);
    yield* markDigested(channel, yield* addToOutbox(digest, channel, { exempt: true }), [...own.keys()], listed);
    digests.push(digest);
  }
  return digests;
}

export function logAlert(logger: Logger, { type, data }: Alert): void {
  const level = type === "incident.resolved" || type === "incident.acknowledged" ? "info" : "warn";
  logger[level]({ incident: data.id, type, rule: data.rule, subject: data.subject }, data.summary);
}
