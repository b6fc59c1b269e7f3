import type { SchedulesStatus } from "../../admin/inspect/status-parts.js";
import { describeCadence } from "../../base/cadence.js";
import { formatDuration } from "../../base/duration.js";
import { counted } from "../../base/phrases.js";
import { cadenceOf, causePhrases } from "../../features/schedules/explain.js";
import type { ScheduleDetails, ScheduleView, TickView } from "../../features/schedules/view.js";
import { numberColumn, printFields, printSection, tablePrinter, timeColumn } from "./table.js";
import type { Span, Terminal } from "./terminal.js";
import {
  formatIntervention,
  formatNumber,
  formatRefs,
  plainJson,
  relativeOrNever,
  relativeTime,
  timeBetween,
} from "./text.js";

export const printSchedules = tablePrinter<ScheduleView>("There are no schedules.", [
  { title: "Schedule", cell: ({ name }) => name },
  { title: "Job", cell: ({ job }) => job },
  { title: "When", cell: (schedule) => describeCadence(cadenceOf(schedule)), shrinks: true },
  { title: "Next run", cell: nextRun },
  { title: "Last success", cell: ({ lastSuccessAt }) => relativeOrNever(lastSuccessAt) },
  numberColumn("Missed", ({ missed }) => missed || null),
]);

function nextRun({ state, nextRunAt, graceMs }: ScheduleView): Span {
  if (state !== "active" || nextRunAt === null) return { text: state, tone: "yellow" };
  const text = relativeTime(nextRunAt);
  return Date.parse(nextRunAt) + graceMs > Date.now() ? text : { text: `overdue: ${text}`, tone: "red" };
}

export function printSchedule(terminal: Terminal, schedule: ScheduleDetails): void {
  const { name, pause, finishWithinMs, ticks } = schedule;
  terminal.line(`Schedule ${name}`);
  printFields(terminal, {
    Job: schedule.job,
    When: describeCadence(cadenceOf(schedule)),
    "Next run": nextRun(schedule),
    Paused: pause && formatIntervention({ ...pause, at: pause.since }),
    "Last success": relativeOrNever(schedule.lastSuccessAt),
    Grace: formatDuration(schedule.graceMs),
    "Finish within": finishWithinMs === null ? null : formatDuration(finishWithinMs),
    "Catch up": schedule.catchUp,
    Overlap: schedule.overlap,
    "So far": `${formatNumber(schedule.missed)} missed, ${formatNumber(schedule.skipped)} skipped`,
    Source: schedule.source === "config" ? "the config" : "set at run time",
    Refs: formatRefs(schedule.refs),
    Input: schedule.input === null ? null : plainJson(schedule.input),
  });
  printSection(terminal, ticks, [
    timeColumn("Tick", ({ at }) => at),
    {
      title: "State",
      cell: ({ state, missed }) => ({ text: state, tone: missed || state === "dead" ? "red" : undefined }),
    },
    { title: "Job", cell: ({ jobId }) => jobId, align: "right" },
    { title: "Started after", cell: ({ at, startedAt }) => timeBetween(at, startedAt) },
    { title: "Took", cell: ({ startedAt, endedAt }) => timeBetween(startedAt, endedAt) },
    { title: "Note", cell: noteOn, shrinks: true },
  ]);
}

function noteOn({ count, atLeast, manual, missed, skipped }: TickView): string {
  const cause = missed ?? skipped;
  if (cause === null) return manual ? "started by hand" : "";
  const ticks = count > 1 && `${atLeast ? "at least " : ""}${counted(count, "tick")}`;
  const lead = [ticks, missed && "missed"].filter(Boolean).join(" ");
  return `${lead && `${lead}: `}${causePhrases[cause]}`;
}

/** One line for `status`; null with no schedules. */
export function describeSchedules({ total, paused, nextRunAt }: SchedulesStatus, now: number): string | null {
  if (total === 0) return null;
  const next = nextRunAt === null ? "" : `, next due ${relativeTime(nextRunAt, now)}`;
  return `${formatNumber(total)}${paused > 0 ? ` (${formatNumber(paused)} paused)` : ""}${next}`;
}
