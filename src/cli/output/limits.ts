import { describeRate } from "../../admin/inspect/explain-holds.js";
import type { ConfiguredLimits, LimitDetails, LimitStatus } from "../../admin/inspect/status-view.js";
import { numberColumn, printSection, printTable } from "./table.js";
import type { Span, Terminal } from "./terminal.js";
import { formatNumber, relativeTime } from "./text.js";

export function printLimits(terminal: Terminal, limits: readonly LimitStatus[]): void {
  printTable(terminal, limits, [
    { title: "Limits on", cell: ({ kind, name }) => (name === null ? "everything" : `${kind} ${name}`) },
    numberColumn("Running", ({ running }) => running),
    { title: "Cap now", cell: capCell },
    { title: "Configured", cell: ({ configured }) => describeConfigured(configured), shrinks: true },
  ]);
  const notes = limits.flatMap((limit) => limit.notes);
  if (notes.length > 0) terminal.line();
  for (const note of notes) terminal.paragraph(note, "  - ");
}

export function printLimitDetails(terminal: Terminal, limits: readonly LimitDetails[]): void {
  printLimits(terminal, limits);
  const changes = limits.flatMap(({ name, adaptiveChanges }) => adaptiveChanges.map((change) => ({ name, ...change })));
  printSection(terminal, changes, [
    { title: "Adaptive queue", cell: ({ name }) => name },
    { title: "Changed", cell: ({ at }) => relativeTime(at) },
    numberColumn("To", ({ cap }) => cap),
    { title: "Cause", cell: ({ cause }) => cause, shrinks: true },
  ]);
}

function capCell({ cap, capSource, windowOpensAt }: LimitStatus): Span {
  if (capSource === "pause") return { text: "paused", tone: "yellow" };
  if (windowOpensAt !== null) return "window closed";
  if (cap === null) return "none";
  return capSource === "config" ? formatNumber(cap) : { text: `${formatNumber(cap)} (${capSource})`, tone: "yellow" };
}

function describeConfigured({ concurrency, perKey, rate, window, reserve, adaptive, breaker }: ConfiguredLimits) {
  const parts = [
    concurrency !== null && `cap ${formatNumber(concurrency)}`,
    perKey !== null && `${formatNumber(perKey)} per key`,
    rate && `rate ${describeRate(rate)}`,
    reserve > 0 && `reserve ${formatNumber(reserve)}`,
    adaptive && "adaptive",
    breaker && "breaker",
    window && `window ${window}`,
  ];
  return parts.filter(Boolean).join("; ");
}
