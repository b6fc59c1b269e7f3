import type { Context } from "../../admin/actions/context.js";
import { readLimit } from "../../admin/actions/selection.js";
import type { Finding } from "../../admin/inspect/explain-job.js";
import type { Settings } from "../../app/config.js";
import { nextAfter } from "../../base/cadence.js";
import { UsageError } from "../../base/errors.js";
import { didYouMean } from "../../base/nearest.js";
import { optional, readInteger, readName, readOptions } from "../../base/options.js";
import { command, isoTime, isoTimeOrNull } from "../../base/phrases.js";
import { parseWhen, timeOf } from "../../base/time.js";
import { databaseTime, type Work } from "../../db/work.js";
import { TICKS_KEPT } from "./advance.js";
import { explainSchedule, explainUnpublished, overdueProblems } from "./explain-schedule.js";
import { type DeclaredSchedule, prepareSchedule } from "./options.js";
import { countSchedules, listSchedules, readOverdue, readSchedule, scheduleNames } from "./queries.js";
import { readOpenTicks, readRecentTicks } from "./tick-queries.js";
import {
  type ScheduleDetails,
  type SchedulesStatus,
  type ScheduleView,
  scheduleDetails,
  scheduleView,
} from "./view.js";

export const MOST_PREVIEWED = 10_000;

export function readScheduleName(name: unknown): string {
  return readName(name, "The schedule's name");
}

export function* unknownSchedule(name: string, settings: Settings): Work<UsageError> {
  if (settings.schedules.has(name)) {
    return new UsageError(`No worker or watchdog has started with the schedule "${name}" yet. Start one first.`);
  }
  const names = [...settings.schedules.keys(), ...(yield* scheduleNames())];
  const hint = didYouMean(name, names) || ` To see the schedules: ${command("schedules", "list")}.`;
  return new UsageError(`There is no schedule named "${name}".${hint}`);
}

export async function listViews({ db, settings }: Context, options: unknown): Promise<ScheduleView[]> {
  const call = "schedules.list";
  const given = readOptions(options, call, ["job", "after", "limit"]);
  const job = optional(given.job, (name) => readName(name, `${call}: job`));
  const after = optional(given.after, (name) => readName(name, `${call}: after`));
  const limit = readLimit(given.limit, call);
  const { views, published, now } = await db.read(function* () {
    const schedules = yield* listSchedules({ job, after, limit });
    const recordsOf = yield* readOpenTicks(schedules.map(({ name }) => name));
    const ticksOf = (name: string) => recordsOf(name).map((record) => record.current);
    return {
      views: schedules.map((schedule) => scheduleView(schedule, ticksOf(schedule.name))),
      published: new Set(yield* scheduleNames([...settings.schedules.keys()])),
      now: yield* databaseTime(),
    };
  });
  // In the database's order, which is that of the bytes.
  const compare = (a: string, b: string) => Buffer.compare(Buffer.from(a), Buffer.from(b));
  for (const declared of settings.schedules.values()) {
    const wanted = (job === null || job === declared.job.policy.name) && compare(declared.name, after ?? "") > 0;
    if (!wanted || published.has(declared.name)) continue;
    const { input: _input, ticks: _ticks, ...view } = await unpublished(declared, settings, now);
    views.push(view);
  }
  return views.sort((a, b) => compare(a.name, b.name)).slice(0, limit);
}

export async function getDetails({ db, settings }: Context, name: string): Promise<ScheduleDetails | null> {
  const { details, now } = await db.read(function* () {
    const schedule = yield* readSchedule(name);
    const ticks = yield* readRecentTicks(name, TICKS_KEPT);
    return { details: schedule && scheduleDetails(schedule, ticks), now: yield* databaseTime() };
  });
  const declared = settings.schedules.get(name);
  return details ?? (declared ? await unpublished(declared, settings, now) : null);
}

async function unpublished(declared: DeclaredSchedule, settings: Settings, now: number): Promise<ScheduleDetails> {
  const schedule = await prepareSchedule(declared, settings.keyring);
  const totals = { recorded: 0, skipped: 0, missed: 0, lastSuccessAt: null, doneTickAt: null, succeededTickAt: null };
  const nextAt = nextAfter(schedule.policy.cadence, now);
  const details = scheduleDetails({ ...schedule, source: "config", nextAt, pause: null, retiredAt: null, totals }, []);
  return { ...details, state: "unpublished" };
}

export async function preview({ db, settings }: Context, name: string, options: unknown): Promise<string[]> {
  const given = readOptions(options, "schedules.next", ["from", "count"]);
  const count = readInteger(given.count ?? 5, "schedules.next: count", 1, MOST_PREVIEWED);
  // A preview decides nothing, so this process's clock will do.
  let time = timeOf(parseWhen(given.from ?? "now", "schedules.next: from", "ahead"), Date.now());
  const { policy } =
    settings.schedules.get(name) ??
    (await db.read(function* () {
      const schedule = yield* readSchedule(name);
      if (schedule?.retiredAt !== null) throw yield* unknownSchedule(name, settings);
      return schedule;
    }));
  return Array.from({ length: count }, () => {
    time = nextAfter(policy.cadence, time);
    return isoTime(time);
  });
}

/** What `why` says of a schedule, and the jobs worth a look: its unfinished ones, or else a last one that died. */
export function* readScheduleFinding(
  name: string,
  settings: Settings,
): Work<{ finding: Finding; jobIds: string[] } | null> {
  const schedule = yield* readSchedule(name);
  if (!schedule) return settings.schedules.has(name) ? { finding: explainUnpublished(name), jobIds: [] } : null;
  const ticks = yield* readRecentTicks(name, TICKS_KEPT);
  const unfinished = (yield* readOpenTicks([name]))(name).flatMap(({ current }) =>
    current.state === "enqueued" ? current : [],
  );
  const lastEnded = ticks.find((tick) => tick.state === "ended");
  const shown = unfinished.length === 0 && lastEnded?.outcome === "dead" ? [lastEnded] : unfinished.slice(0, 2);
  const finding = explainSchedule(scheduleDetails(schedule, ticks), yield* databaseTime());
  return { finding, jobIds: shown.flatMap((tick) => tick.jobId ?? []) };
}

export function* readSchedulesStatus(now: number): Work<{ schedules: SchedulesStatus; problems: string[] }> {
  const { total, paused, nextAt } = yield* countSchedules();
  const overdue = (yield* readOverdue(1_000)).filter((each) => each.nextAt + each.policy.graceMs <= now);
  return {
    schedules: { total, paused, overdue: overdue.length, nextRunAt: isoTimeOrNull(nextAt) },
    problems: overdueProblems(overdue, now),
  };
}
