import { formatDuration } from "../../base/duration.js";
import { readName } from "../../base/options.js";
import { counted, share } from "../../base/phrases.js";
import type { DatabaseFigures, JobTypeStats, Percentiles, QueueStats, Stats } from "../../features/stats/api.js";
import type { Warden } from "../../index.js";
import type { Command } from "../command.js";
import { requireKnown, time } from "../flags.js";
import { type Column, numberColumn, printSection } from "../output/table.js";
import type { Terminal } from "../output/terminal.js";
import { formatNumber, localTime, localZone } from "../output/text.js";
import type { Shell } from "../shell.js";

type StatsFlags = { since?: string; name?: string; queue?: string };

const NONE = "-";

const jobName: Column<JobTypeStats> = { title: "job", cell: ({ name }) => name };

const outcomeColumns: Column<JobTypeStats>[] = [
  jobName,
  numberColumn("succeeded", ({ succeeded }) => succeeded),
  figure("dead", ({ deadLetters }) => ({ text: formatNumber(deadLetters), tone: deadLetters > 0 ? "red" : undefined })),
  figure("success", ({ successRate }) => rate(successRate)),
  figure("per min", ({ perMinute }) => decimal(perMinute)),
  figure("retries mean / p95", ({ retries }) =>
    retries.mean === null ? NONE : `${decimal(retries.mean)} / ${retries.p95}`,
  ),
];

const timeColumns: Column<JobTypeStats>[] = [
  { ...jobName, title: "p50 / p95" },
  figure("wait", ({ waitMs }) => times(waitMs)),
  figure("duration", ({ durationMs }) => times(durationMs)),
  figure("time to success", ({ timeToSuccessMs }) => times(timeToSuccessMs)),
];

const queueColumns: Column<QueueStats>[] = [
  { title: "queue", cell: ({ name }) => name },
  figure("waiting", ({ waiting, estimated }) => (estimated ? "~" : "") + formatNumber(waiting)),
  figure("due", ({ due, estimated }) => (estimated && due > 0 ? "~" : "") + formatNumber(due)),
  numberColumn("running", ({ running }) => running),
  figure("oldest", ({ oldestDueAgeMs }) => age(oldestDueAgeMs)),
  numberColumn("peak waiting", ({ peak }) => peak.waiting),
  figure("peak oldest", ({ peak }) => age(peak.oldestDueAgeMs)),
];

export function addStats(program: Command, shell: Shell): void {
  program
    .command("stats")
    .description("show success rates, retries, run times and waits for each job type and queue")
    .flag("--since <time>", "a time, or how far back; up to 90d (default: 24h)", time("back"))
    .flag("--name <name>", "only this job type", readName)
    .flag("--queue <queue>", "only this queue", readName)
    .examples("stats", "stats --since 7d --name send-mail", "stats --queue heavy --json")
    .action((flags: StatsFlags) => shell.show((warden) => readStats(warden, flags), printStats));
}

/** A misspelt name or queue has no figures, which reads as a quiet one. */
async function readStats(warden: Warden, { since, name, queue }: StatsFlags): Promise<Stats> {
  const stats = await warden.stats({ since, name, queue });
  if (name !== undefined && stats.jobTypes.length === 0) requireKnown("job", name, (await warden.status()).jobTypes);
  if (queue !== undefined && stats.queues.length === 0) requireKnown("queue", queue, (await warden.status()).queues);
  return stats;
}

function figure<Row>(title: string, cell: Column<Row>["cell"]): Column<Row> {
  return { title, cell, align: "right" };
}

function decimal(value: number): string {
  return value > 0 && value < 0.01
    ? "<0.01"
    : value.toLocaleString("en", { maximumFractionDigits: value < 10 ? 2 : 0 });
}

/** Rounded down, so that only a spotless record reads 100 %. */
function rate(value: number | null): string {
  return value === null ? NONE : `${Math.floor(value * 1000 + 1e-9) / 10} %`;
}

function times({ p50, p95 }: Percentiles): string {
  return p50 === null || p95 === null ? NONE : `${formatDuration(p50)} / ${formatDuration(p95)}`;
}

function age(ms: number): string {
  return ms === 0 ? NONE : formatDuration(ms);
}

function printStats(terminal: Terminal, { since, until, jobTypes, queues, database }: Stats): void {
  const minute = (time: string) => localTime(time).slice(0, 16);
  terminal.line({ text: `From ${minute(since)} to ${minute(until)} (${localZone()})`, tone: "dim" });
  if (jobTypes.length === 0) terminal.line("No job ran or waited in this time.");
  const timed = jobTypes.filter(({ succeeded }) => succeeded > 0);
  printSection(terminal, jobTypes, outcomeColumns);
  printSection(terminal, timed, timeColumns);
  printSection(terminal, queues, queueColumns);
  if (!database || database.connections === null) return;
  terminal.line();
  terminal.paragraph(describeDatabase(database));
}

function describeDatabase(figures: DatabaseFigures): string {
  const { connections, maxConnections, lockWaiters, slowQueries, deadlocks } = figures;
  return (
    `The database at its peaks: ${share(connections ?? 0, maxConnections)} connections, ${counted(lockWaiters ?? 0, "lock wait")}, ` +
    `${counted(slowQueries ?? 0, "slow statement")}. ${counted(deadlocks ?? 0, "deadlock")} in all.`
  );
}
