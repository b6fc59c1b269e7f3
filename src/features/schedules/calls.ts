import { type Author, readAuthor } from "../../admin/actions/attribution.js";
import { addJobsToAuditEntry, insertAuditEntry } from "../../admin/actions/audit.js";
import type { Context } from "../../admin/actions/context.js";
import { requireKeyForSecrets } from "../../app/config.js";
import { UsageError } from "../../base/errors.js";
import { command, isoTime } from "../../base/phrases.js";
import { databaseTime, type Work } from "../../db/work.js";
import { configuredJob, publishedJob, publishedPolicy, withPublished } from "../../engine/job/find-job.js";
import { advanceSchedule, stopSchedule, tickJob, ticksDue } from "./advance.js";
import type { ScheduleRun, Schedules } from "./api.js";
import { prepareSchedule, readScheduleOptions } from "./options.js";
import { addOrLock, auditSchedule, changeSchedule, summaryOf } from "./publish.js";
import { deleteSchedule, lockSchedule, readSchedule, savePause } from "./queries.js";
import type { StoredSchedule } from "./schedule.js";
import { isDeclared } from "./schedule-publishers.js";
import { getDetails, listViews, preview, readScheduleName, unknownSchedule } from "./schedule-views.js";
import { addTickJobs } from "./tick-queries.js";
import { type ScheduleView, scheduleView } from "./view.js";

export function createSchedules(context: Context): Schedules {
  const { db } = context;
  const authorOf = (given: unknown, call: string) => readAuthor(given, `schedules.${call}`);
  const change =
    <T>(call: string, work: (context: Context, name: string, author: Author) => Work<T>) =>
    async (given: unknown, attribution: unknown) => {
      const [name, author] = [readScheduleName(given), authorOf(attribution, call)];
      return await db.write(() => work(context, name, author));
    };
  return {
    set: async (name, options, by) => await set(context, readScheduleName(name), options, authorOf(by, "set")),
    list: (options) => listViews(context, options),
    get: async (name) => await getDetails(context, readScheduleName(name)),
    next: async (name, options) => await preview(context, readScheduleName(name), options),
    run: async (name, by) => await runNow(context, readScheduleName(name), authorOf(by, "run")),
    remove: change("remove", removeSchedule),
    pause: change("pause", pause),
    resume: change("resume", resume),
  };
}

async function set({ db, settings }: Context, name: string, options: unknown, author: Author): Promise<ScheduleView> {
  const { job: given, ...declared } = readScheduleOptions(name, options);
  const inConfig = new UsageError(
    `The schedule "${name}" belongs to the config. Change it there, or choose another name.`,
  );
  if (settings.schedules.has(name)) throw inConfig;
  let job = given;
  if (typeof job !== "string") requireKeyForSecrets(job, settings);
  else job = settings.jobs.size === 0 ? await publishedJob(job, db, settings) : configuredJob(job, settings);
  if (!job.run) job = withPublished(job, await publishedPolicy(db, job.policy.name), settings);
  const schedule = await prepareSchedule({ ...declared, job }, settings.keyring);
  return await db.write(function* () {
    const old = yield* addOrLock(schedule, null, author);
    if (old?.source === "config" && old.retiredAt === null) throw inConfig;
    if (old) yield* changeSchedule(db.dialect, old, schedule, null, author);
    return scheduleView((yield* readSchedule(name)) as StoredSchedule, []);
  });
}

export function* removeSchedule({ db }: Pick<Context, "db">, name: string, author: Author): Work<{ changed: boolean }> {
  const schedule = yield* lockSchedule(name);
  if (!schedule) return { changed: false };
  if (yield* isDeclared(name)) {
    throw new UsageError(
      `The schedule "${name}" is in the config of a running process. Take it out there and deploy, ` +
        `or stop it now with ${command("schedules", "pause", name)}.`,
    );
  }
  const now = yield* databaseTime();
  yield* stopSchedule(db.dialect, schedule, { retiredAt: now }, now);
  yield* deleteSchedule(name);
  yield* auditSchedule("remove", name, author, summaryOf(schedule));
  return { changed: true };
}

function* lockCurrent({ settings }: Context, name: string): Work<StoredSchedule> {
  const schedule = yield* lockSchedule(name);
  if (schedule?.retiredAt !== null) throw yield* unknownSchedule(name, settings);
  return schedule;
}

function* pause(context: Context, name: string, author: Author): Work<{ changed: boolean }> {
  const schedule = yield* lockCurrent(context, name);
  if (schedule.pause) return { changed: false };
  const now = yield* databaseTime();
  const pause = { since: now, by: author.actor, reason: author.reason };
  yield* stopSchedule(context.db.dialect, schedule, { pause }, now);
  yield* savePause(name, pause);
  yield* auditSchedule("pause", name, author, "not paused → paused");
  return { changed: true };
}

function* resume(context: Context, name: string, author: Author): Work<{ changed: boolean; nextRunAt: string }> {
  const schedule = yield* lockCurrent(context, name);
  if (!schedule.pause) return { changed: false, nextRunAt: isoTime(schedule.nextAt) };
  const now = yield* databaseTime();
  const advanced = yield* advanceSchedule(context.db.dialect, { schedule, due: ticksDue(schedule, now) }, now);
  yield* savePause(name, null);
  yield* auditSchedule("resume", name, author, "paused → not paused");
  return { changed: true, nextRunAt: isoTime(advanced.schedule.nextAt) };
}

async function runNow({ db, settings }: Context, name: string, author: Author): Promise<ScheduleRun> {
  const declared = settings.schedules.get(name);
  const own = declared && (await prepareSchedule(declared, settings.keyring));
  return await db.write(function* () {
    const schedule = yield* lockSchedule(name);
    const now = yield* databaseTime();
    let id: string | null | undefined;
    if (schedule?.retiredAt === null) {
      id = (yield* advanceSchedule(db.dialect, { schedule, due: null, manual: true }, now)).ticks.at(-1)?.jobId;
    } else if (own) {
      // Only workers and watchdogs publish, so there is no record to add the tick to.
      [id] = yield* addTickJobs(db.dialect, [tickJob(own, now)]);
    } else {
      throw yield* unknownSchedule(name, settings);
    }
    const detail = id ? null : "waits for the previous run";
    const entry = yield* insertAuditEntry({ action: "schedule-run", subject: `schedule ${name}`, detail, ...author });
    if (id) yield* addJobsToAuditEntry(entry, [id]);
    return { id: id ?? null, schedule: name, at: isoTime(now) };
  });
}
