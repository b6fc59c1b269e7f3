import type { JobTypeStatus, QueueStatus, Status, WorkerStatus } from "../../admin/inspect/status-view.js";
import { formatDuration } from "../../base/duration.js";
import { counted, share } from "../../base/phrases.js";
import { printSilences } from "./incidents.js";
import { printLimits } from "./limits.js";
import { printMonitors } from "./monitors.js";
import { describeSchedules } from "./schedules.js";
import { type Column, printFields, printSection } from "./table.js";
import type { Span, Terminal } from "./terminal.js";
import { formatNumber, relativeTime } from "./text.js";

type Ago = (time: string | null) => string;

export function printStatus(terminal: Terminal, status: Status): void {
  const { problems, queues, jobTypes, workers } = status;
  const ago: Ago = (time) => (time === null ? "never" : relativeTime(time, Date.parse(status.at)));
  if (status.healthy) terminal.line({ text: "Nothing needs attention.", tone: "green" });
  else
    terminal.line({
      text: `${counted(problems.length, "thing")} need${problems.length === 1 ? "s" : ""} attention:`,
      tone: "red",
    });
  for (const problem of problems) terminal.paragraph(problem, "  - ");

  printSection(terminal, jobTypes, jobTypeColumns());
  printSection(terminal, jobTypes, historyColumns(ago));
  printSection(terminal, queues, queueColumns);
  if (status.limits.length > 0) {
    terminal.line();
    printLimits(terminal, status.limits);
  }
  if (status.monitors.length > 0) {
    terminal.line();
    printMonitors(terminal, status.monitors);
  }
  if (status.silences.length > 0) {
    terminal.line();
    printSilences(terminal, status.silences);
  }
  printSection(terminal, workers, workerColumns(ago));
  terminal.line();
  printFields(
    terminal,
    {
      Database: status.database.location,
      Workers: workers.length === 0 ? "none" : null,
      Schedules: describeSchedules(status.schedules, Date.parse(status.at)),
      "Last check": ago(status.lastCheckAt),
    },
    "",
  );
}

const queueColumns: Column<QueueStatus>[] = [
  { title: "Queue", cell: ({ name }) => name },
  { title: "Waiting", cell: ({ waiting, maxDepth }) => share(waiting, maxDepth), align: "right" },
  { title: "Due", cell: ({ due }) => formatNumber(due), align: "right" },
  { title: "Running", cell: ({ running }) => formatNumber(running), align: "right" },
  {
    title: "Longest wait",
    cell: ({ oldestDueAgeMs }) => (oldestDueAgeMs === null ? "" : formatDuration(oldestDueAgeMs)),
  },
];

function jobTypeColumns(): Column<JobTypeStatus>[] {
  const alarming = (number: number): Span => ({ text: formatNumber(number), tone: number > 0 ? "red" : undefined });
  return [
    { title: "Job", cell: ({ name }) => name },
    { title: "Waiting", cell: ({ waiting }) => formatNumber(waiting), align: "right" },
    { title: "Running", cell: ({ running }) => formatNumber(running), align: "right" },
    { title: "Stuck", cell: ({ stuck }) => (stuck > 0 ? alarming(stuck) : ""), align: "right" },
    { title: "Dead", cell: ({ deadLetters }) => alarming(deadLetters), align: "right" },
    { title: "Workers", cell: ({ workers }) => formatNumber(workers), align: "right" },
  ];
}

function historyColumns(ago: Ago): Column<JobTypeStatus>[] {
  return [
    { title: "Job", cell: ({ name }) => name },
    { title: "Last run", cell: ({ lastRunAt }) => ago(lastRunAt) },
    { title: "Last success", cell: ({ lastSuccessAt }) => ago(lastSuccessAt) },
    { title: "Last heartbeat", cell: ({ lastHeartbeatAt }) => ago(lastHeartbeatAt) },
    { title: "Last timeout", cell: ({ lastTimeoutAt }) => ago(lastTimeoutAt) },
  ];
}

function workerState({ live, blockedSince }: WorkerStatus): Span {
  if (!live) return { text: "silent", tone: "red" };
  return blockedSince === null ? { text: "live", tone: "green" } : { text: "event loop blocked", tone: "red" };
}

function workerColumns(ago: Ago): Column<WorkerStatus>[] {
  return [
    { title: "Worker", cell: ({ id }) => id },
    { title: "State", cell: workerState },
    {
      title: "Running",
      cell: ({ role, running, concurrency }) => (role === "worker" ? `${running} of ${concurrency}` : role),
    },
    { title: "Started", cell: ({ startedAt }) => ago(startedAt) },
    { title: "Last seen", cell: ({ lastSeenAt }) => ago(lastSeenAt) },
  ];
}
