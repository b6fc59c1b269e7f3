import type { Attribution } from "../../admin/api.js";
import { UsageError } from "../../base/errors.js";
import { didYouMean } from "../../base/options.js";
import { command } from "../../base/phrases.js";
import { MOST_PREVIEWED } from "../../features/schedules/api.js";
import type { ScheduleDetails, Warden } from "../../index.js";
import type { Command } from "../command.js";
import { integer, notEmpty, time } from "../flags.js";
import { printSchedule, printSchedules } from "../output/schedules.js";
import { printTable } from "../output/table.js";
import { localTime, localZone, relativeTime } from "../output/text.js";
import type { Shell } from "../shell.js";

export function addSchedules(program: Command, shell: Shell): void {
  const schedules = program.command("schedules").description("look at schedules, run them now, pause or remove them");
  const named = (verb: string, description: string) =>
    schedules.command(verb).description(description).argument("<name>", "the schedule");

  schedules
    .command("list")
    .withLimit()
    .description("list the schedules with their next run and last success")
    .option("--job <name>", "only those of this job", notEmpty("--job"))
    .examples("schedules list", "schedules list --job sync-account --json")
    .action(({ job, limit }: { job?: string; limit: number }) =>
      shell.list(limit, (warden, limit) => warden.schedules.list({ job, limit }), printSchedules),
    );

  named("show", "show a schedule with its latest ticks, skips and misses")
    .option("--limit <n>", "show at most this many ticks", integer("--limit", 1, 100_000), 20)
    .examples("schedules show nightly-report")
    .action(async (name: string, { limit }: { limit: number }) => {
      const schedule = await shell.ask((warden) => find(warden, name));
      shell.print({ ...schedule, ticks: schedule.ticks.slice(0, limit) }, printSchedule);
    });

  named("next", "print the times at which a schedule is due")
    .option("--from <time>", "start after this time (default: now)", time("--from", "ahead"))
    .option("--count <n>", "how many", integer("--count", 1, MOST_PREVIEWED), 5)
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
      .action((name: string, { by, reason }: Attribution) =>
        shell.show(
          (warden) => change(warden, name, { by, reason }),
          (terminal, result) => terminal.paragraph(tell(name, result)),
        ),
      );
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
  steer(
    "pause",
    "make no more jobs until resumed",
    (warden, name, author) => warden.schedules.pause(name, author),
    (name, { changed }) =>
      changed
        ? `Paused "${name}". Jobs that it has already made still run. To lift the pause: ${command("schedules", "resume", name)}.`
        : `"${name}" is already paused, so nothing has changed.`,
  );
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
  throw new UsageError(`There is no schedule named "${name}".${hint}`);
}
