import type { MonitorView } from "../../admin/inspect/status-parts.js";
import { describeCadence } from "../../base/cadence.js";
import { formatDuration } from "../../base/duration.js";
import { describeMonitor } from "../../features/monitors/explain.js";
import type { MonitorDetails, MonitorRun } from "../../features/monitors/view.js";
import { printFields, printSection, tablePrinter, timeColumn } from "./table.js";
import type { Terminal, Tone } from "./terminal.js";
import { localTime, relativeOrNever, relativeTime } from "./text.js";

const RUNS_SHOWN = 20;
const LINES_SHOWN = 20;

const tones: Partial<Record<MonitorView["state"] | MonitorRun["outcome"], Tone>> = {
  up: "green",
  succeeded: "green",
  late: "yellow",
  paused: "yellow",
  unknown: "yellow",
  down: "red",
  failed: "red",
  missed: "red",
  overran: "red",
};

export const printMonitors = tablePrinter<MonitorView>(
  "There are no monitors. One in a config exists once a worker or watchdog has started with it.",
  [
    { title: "Monitor", cell: ({ name }) => name },
    { title: "State", cell: ({ state }) => ({ text: state, tone: tones[state] }) },
    { title: "Cause", cell: ({ down }) => down?.cause.replaceAll("-", " ") ?? "" },
    { title: "Running", cell: ({ running }) => (running > 0 ? `${running}` : ""), align: "right" },
    { title: "Last success", cell: ({ lastSuccessAt }) => relativeOrNever(lastSuccessAt) },
    { title: "Next due", cell: ({ nextDueAt }) => (nextDueAt ? relativeTime(nextDueAt) : "") },
    { title: "Expected", cell: ({ cadence }) => describeCadence(cadence), shrinks: true },
    { title: "Owner", cell: ({ owner }) => owner, shrinks: true },
  ],
);

export function printStanding(terminal: Terminal, monitor: MonitorView): void {
  terminal.paragraph(`The monitor "${monitor.name}" ${describeMonitor(monitor, Date.now())}`, "", tones[monitor.state]);
}

export function printMonitor(terminal: Terminal, monitor: MonitorDetails): void {
  const { nextDueAt, runs, uuid } = monitor;
  printStanding(terminal, monitor);
  printFields(terminal, {
    Expected: `${describeCadence(monitor.cadence)}, grace ${formatDuration(monitor.graceMs)}`,
    "Longest run": formatDuration(monitor.finishWithinMs),
    "Last success": relativeOrNever(monitor.lastSuccessAt),
    "Last ping": relativeOrNever(monitor.lastPingAt),
    "Next due": nextDueAt && relativeTime(nextDueAt),
    Feature: monitor.feature,
    Owner: monitor.owner,
    "First action": monitor.firstAction,
    "Added by": monitor.source,
    "Ping path": uuid && `/ping/${uuid}`,
  });
  printSection(terminal, runs.slice(0, RUNS_SHOWN), [
    timeColumn("When", ({ at }) => at),
    { title: "Run", cell: ({ outcome }) => ({ text: outcome, tone: tones[outcome] }) },
    { title: "Took", cell: ({ durationMs }) => (durationMs === null ? "" : formatDuration(durationMs)) },
    { title: "Exit", cell: ({ exitStatus }) => `${exitStatus ?? ""}`, align: "right" },
    { title: "Step", cell: ({ step }) => step, shrinks: true },
    { title: "Error", cell: ({ error }) => error, shrinks: true },
  ]);

  const told = monitor.pings.find(({ kind, body }) => body && (kind === "fail" || monitor.down?.cause !== "failed"));
  if (!told?.body) return;
  terminal.line();
  terminal.line({ text: `The end of the ${told.kind} ping of ${localTime(told.at)}:`, tone: "dim" });
  for (const line of told.body.split(/\r?\n/).slice(-LINES_SHOWN)) terminal.line("  ", line);
}
