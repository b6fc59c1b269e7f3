import type { Attribution } from "../../admin/api.js";
import type { SchedulesStatus } from "../../admin/inspect/status-parts.js";
import { describeCadence } from "../../base/cadence.js";
import { formatDuration } from "../../base/duration.js";
import { UsageError } from "../../base/errors.js";
import { didYouMean } from "../../base/options.js";
import { command, counted } from "../../base/phrases.js";
import { MOST_PREVIEWED } from "../../features/schedules/api.js";
import { cadenceOf, causePhrases } from "../../features/schedules/explain.js";
import type { ScheduleDetails, ScheduleView, TickView } from "../../features/schedules/view.js";
import type { Warden } from "../../index.js";
import type { Command } from "../command.js";
import { atLeastASecond, integer, notEmpty, time } from "../flags.js";
import { numberColumn, printFields, printSection, printTable, tablePrinter, timeColumn } from "../output/table.js";
import type { Span, Terminal } from "../output/terminal.js";
import {
  formatIntervention,
  formatNumber,
  formatRefs,
  localTime,
  localZone,
  plainJson,
  relativeOrNever,
  relativeTime,
  timeBetween,
} from "../output/text.js";
import type { Limit, Shell } from "../shell.js";

const printSchedules = tablePrinter<ScheduleView>("There are no schedules.", [
  { title: "Schedule", cell: ({ name }) => name },
  { title: "Job", cell: ({ job }) => job },
  { title: "When", cell: (schedule) => describeCadence(cadenceOf(schedule)), shrinks: true },
  { title: "Next run", cell: nextRun },
  { title: "Last success", cell: ({ lastSuccessAt }) => relativeOrNever(lastSuccessAt) },
  numberColumn("Missed", ({ missed }) => missed || null),
]);

export function addSchedules(program: Command, shell: Shell): void {
  const schedules = program.command("schedules").description("look at schedules, run them now, pause or remove them");
  const named = (verb: string, description: string) =>
    schedules.command(verb).description(description).argument("<name>", "the schedule");

  schedules
    .command("list")
    .withLimit()
    .description("list the schedules with their next run and last success")
    .flag("--job <name>", "only those of this job", notEmpty)
    .examples("schedules list", "schedules list --job sync-account --json")
    .action((flags: Limit & { job?: string }) =>
      shell.list(flags, (warden, page) => warden.schedules.list(page), printSchedules),
    );

  named("show", "show a schedule with its latest ticks, skips and misses")
    .flag("--limit <n>", "show at most this many ticks", integer(1, 100_000), 20)
    .examples("schedules show nightly-report")
    .action(async (name: string, { limit }: Limit) => {
      const schedule = await shell.ask((warden) => find(warden, name));
      shell.print({ ...schedule, ticks: schedule.ticks.slice(0, limit) }, printSchedule);
    });

  named("next", "print the times at which a schedule is due")
    .flag("--from <time>", "start after this time (default: now)", time("ahead"))
    .flag("--count <n>", "how many", integer(1, MOST_PREVIEWED), 5)
    .examples("schedules next nightly-report --from 2027-03-27 --count 3")
    .action(async (name: string, { from, count }: { from?: string; count: number }) => {
      const times = await shell.ask((warden) => warden.schedules.next(name, { from, count }));
      shell.print(times, (terminal) =>
        printTable(terminal, times, [
          { title: "UTC", cell: (due) => due.replace(".000Z", "Z") },
          { title: localZone(), cell: (due) => (localZone() === "UTC" ? "" : localTime(due)) },
          { title: "Due", cell: (due) => relativeTime(due) },
        ]),
      );
    });

  function steer<T>(
    verb: string,
    description: string,
    change: (warden: Warden, name: string, author: Attribution) => Promise<T>,
    tell: (name: string, result: T) => string,
  ): void {
    named(verb, description)
      .withAttribution()
      .examples(`schedules ${verb} nightly-report --reason "ticket 4711"`)
      .action(async (name: string, author: Attribution) => {
        const result = await shell.ask((warden) => change(warden, name, author));
        shell.print(result, (terminal) => terminal.paragraph(tell(name, result)));
      });
  }

  steer(
    "run",
    "run a schedule once now",
    (warden, name, author) => warden.schedules.run(name, author),
    (name, { id }) =>
      id === null
        ? `"${name}" runs as soon as its previous run has ended. To see that one: ${command("why", name)}.`
        : `Enqueued job ${id} for "${name}". To follow it: ${command("why", id)}.`,
  );
  named("pause", "make no more jobs until resumed")
    .withAttribution()
    .flag("--for <duration>", "end the pause by itself after this long", atLeastASecond)
    .examples('schedules pause nightly-report --for 2h --reason "ticket 4711"')
    .action(async (name: string, flags: Attribution & { for?: number }) => {
      const result = await shell.ask((warden) => warden.schedules.pause(name, flags));
      const length = flags.for === undefined ? "" : ` for ${formatDuration(flags.for)}`;
      const told = result.changed
        ? `Paused "${name}"${length}. Jobs that it has already made still run. To lift the pause: ${command("schedules", "resume", name)}.`
        : `"${name}" is already paused${length && " for longer"}, so nothing has changed.`;
      shell.print(result, (terminal) => terminal.paragraph(told));
    });
  steer(
    "resume",
    "lift a pause; its ticks are not made up for",
    (warden, name, author) => warden.schedules.resume(name, author),
    (name, { changed, nextRunAt }) =>
      `${changed ? `Resumed "${name}".` : `"${name}" is not paused.`} Its next run is due ${relativeTime(nextRunAt)}.`,
  );
  steer(
    "remove",
    "delete a schedule that is in no running process's config",
    async (warden, name, author) => warden.schedules.remove((await find(warden, name)).name, author),
    (name, { changed }) =>
      changed
        ? `Removed "${name}". Jobs that it has already made still run.`
        : `"${name}" is not in the database, so nothing has changed.`,
  );
}

async function find({ schedules }: Warden, name: string): Promise<ScheduleDetails> {
  const schedule = await schedules.get(name);
  if (schedule) return schedule;
  const names = (await schedules.list({ limit: 1_000 })).map((each) => each.name);
  const hint = didYouMean(name, names) || ` To see the schedules: ${command("schedules", "list")}.`;
  throw new UsageError(`There is no schedule named "${name}".${hint}`, { code: "not-found" });
}

function nextRun({ state, nextRunAt, graceMs, fault }: ScheduleView): Span {
  if (fault !== null) return { text: "unreadable", tone: "red" };
  if (state !== "active" || nextRunAt === null) return { text: state, tone: "yellow" };
  const text = relativeTime(nextRunAt);
  return Date.parse(nextRunAt) + graceMs > Date.now() ? text : { text: `overdue: ${text}`, tone: "red" };
}

function printSchedule(terminal: Terminal, schedule: ScheduleDetails): void {
  const { name, pause, finishWithinMs, ticks } = schedule;
  terminal.line(`Schedule ${name}`);
  printFields(terminal, {
    Unreadable: schedule.fault,
    Job: schedule.job,
    When: describeCadence(cadenceOf(schedule)),
    "Next run": nextRun(schedule),
    Paused: pause && formatIntervention({ ...pause, at: pause.since }),
    "Pause ends": pause?.until ? relativeTime(pause.until) : null,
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
