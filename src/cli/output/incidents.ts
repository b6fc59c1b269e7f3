import type { IncidentView } from "../../admin/inspect/status-parts.js";
import type { IncidentReport, MessageView, SilenceView } from "../../alerts/api.js";
import { describeTarget } from "../../alerts/inhibition.js";
import { share } from "../../base/phrases.js";
import { type Column, numberColumn, printFields, tablePrinter, timeColumn } from "./table.js";
import type { Span, Terminal, Tone } from "./terminal.js";
import { formatIntervention, formatRefs, localTime, relativeTime } from "./text.js";

const tones: Partial<Record<MessageView["state"], Tone>> = { sent: "green", failing: "red", held: "yellow" };

const incidentColumns: Column<IncidentView>[] = [
  { title: "Id", cell: ({ id }) => id, align: "right" },
  { title: "State", cell: stateOf },
  { title: "Rule", cell: ({ rule }) => rule },
  { title: "Opened", cell: ({ openedAt }) => relativeTime(openedAt) },
  { title: "Owner", cell: ({ owner }) => owner, shrinks: true },
  { title: "Summary", cell: ({ summary }) => summary, shrinks: true },
];

export const printIncidents = tablePrinter("There are no incidents.", incidentColumns);
export const printOpenIncidents = tablePrinter("No incident is open.", incidentColumns);

const printMessages = tablePrinter<MessageView>("No alert has been sent.", [
  timeColumn("When", ({ createdAt }) => createdAt),
  { title: "Alert", cell: ({ type }) => type.replace("incident.", "") },
  { title: "Channel", cell: ({ channel }) => channel },
  { title: "Delivery", cell: ({ state }) => ({ text: state, tone: tones[state] }) },
  numberColumn("Failures", ({ failures }) => failures || null),
  { title: "Last error", cell: ({ lastError }) => lastError, shrinks: true },
]);

export const printSilences = tablePrinter<SilenceView>("No silence is in force.", [
  { title: "Silence", cell: ({ id }) => id, align: "right" },
  { title: "Covers", cell: describeTarget },
  { title: "Ends", cell: ({ until }) => relativeTime(until) },
  { title: "By", cell: ({ by }) => by, shrinks: true },
  { title: "Reason", cell: ({ reason }) => reason, shrinks: true },
]);

function stateOf({ state, acknowledged, silence, held }: IncidentView): Span {
  if (state === "resolved") return { text: state, tone: "green" };
  if (acknowledged) return { text: "acknowledged", tone: "yellow" };
  if (held) return { text: silence ? "silenced" : "held", tone: "yellow" };
  return { text: state, tone: "red" };
}

export function printIncident(terminal: Terminal, incident: IncidentReport): void {
  const { id, rule, severity, topError, lastError, progress, resolvedAt, resolvedBy, acknowledged } = incident;
  terminal.line({ text: `Incident ${id}  `, tone: "bold" }, stateOf(incident), `  ${rule} (${severity})`);
  terminal.paragraph(incident.summary);
  terminal.line();
  printFields(terminal, {
    Feature: incident.feature,
    Since: `${localTime(incident.firstAt)} (${relativeTime(incident.firstAt)})`,
    "Recent change": incident.recentChange,
    "Top error": topError,
    "Last error": lastError === topError ? null : lastError,
    Step: incident.step,
    Progress: typeof progress?.done === "number" ? share(progress.done, progress.total) : null,
    "Last good step": incident.lastCompletedStep,
    Affected: incident.refs.map(formatRefs).join(", "),
    Jobs: incident.jobIds.join(", "),
    "Done so far": incident.systemAction,
    Owner: incident.owner,
    "First action": incident.firstAction,
    Acknowledged: acknowledged && formatIntervention(acknowledged),
    Resolved: resolvedBy ? formatIntervention(resolvedBy) : resolvedAt && relativeTime(resolvedAt),
    "No alerts": incident.held,
    Link: incident.url,
  });
  terminal.line();
  printMessages(terminal, incident.messages);
}
