import { isoTime, isoTimeOrNull } from "../base/phrases.js";
import type { Incident, IncidentView, Intervention, InterventionView } from "./incident.js";
import type { Alert, AlertType } from "./message.js";
import { describeSilence, findSilence, type SilenceView } from "./silence.js";

/** An incident with all that its alerts say. */
export interface IncidentReport extends IncidentView, Omit<Alert["data"], "incidents"> {
  /** The latest 500, oldest first. */
  messages: MessageView[];
}

/** One alert on its way to one channel. */
export interface MessageView {
  type: AlertType;
  channel: string;
  /** `held`: the flood brake keeps it for a digest. `in-digest`: that digest has been sent in its place. */
  state: "waiting" | "failing" | "sent" | "held" | "in-digest";
  createdAt: string;
  sentAt: string | null;
  failures: number;
  lastError: string | null;
}

export interface StoredIncident extends Incident {
  details: NonNullable<Incident["details"]>;
  openedAt: number;
  resolvedAt: number | null;
  resolvedBy: Intervention | null;
}

export function incidentView(incident: StoredIncident, silences: readonly SilenceView[]): IncidentView {
  const { id, rule, subject, tally, course, resolvedAt } = incident;
  const { severity, summary, feature, topError, owner, firstAction } = incident.details;
  const open = resolvedAt === null;
  const silence = open ? findSilence(incident, silences) : null;
  return {
    id,
    rule,
    subject,
    state: open ? "open" : "resolved",
    severity,
    summary,
    count: tally.count,
    firstAt: isoTime(tally.firstAt),
    openedAt: isoTime(incident.openedAt),
    announcedAt: isoTimeOrNull(course.firstToldAt),
    resolvedAt: isoTimeOrNull(resolvedAt),
    acknowledged: interventionView(incident.acknowledgement),
    resolvedBy: interventionView(incident.resolvedBy),
    silence,
    held: silence ? describeSilence(silence) : open ? course.held : null,
    feature,
    topError,
    owner,
    firstAction,
  };
}

function interventionView(intervention: Intervention | null): InterventionView | null {
  return intervention && { at: isoTime(intervention.at), by: intervention.by, reason: intervention.reason };
}
