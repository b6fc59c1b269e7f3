import { newProblem, type Problem } from "../admin/inspect/finding.js";
import { command, isoTime, moment } from "../base/phrases.js";
import { sql } from "../db/sql.js";
import { taskLockTakenAt } from "../db/task-locks.js";
import { databaseTime, only, type Work } from "../db/work.js";
import { readDefinitions } from "../engine/job/definitions.js";
import { readTaskFaults } from "../engine/recover/task-faults.js";
import { latestSleep } from "../engine/recover/workers.js";
import { type Settings, silentAfterMs } from "../engine/settings.js";
import { judgeTasks } from "./task-failing.js";

// Whether anything watches over the jobs. No alert rule can say so, since it is the watchdogs that check the rules.

export interface Watch {
  now: number;
  lastCheckAt: number | null;
  /** Set while a process sleeps. See `sleepCovers`. */
  sleep?: { until: number; covers: number } | null;
  /** How long the watchdogs may go without a check. */
  silentAfterMs: number;
}

/** Goes by the published pace, since a process that was given only a database knows no `checkEvery`. */
export function* readWatch(settings: Settings): Work<Watch> {
  const published = (yield* readDefinitions<Pick<Watch, "silentAfterMs">>("settings")).get("watchdog");
  const { until } = yield* only<{ until: number | null }>(sql`select ${latestSleep} as "until"`);
  return {
    now: yield* databaseTime(),
    sleep: until === null ? null : { until, covers: yield* sleepCovers(until) },
    lastCheckAt: yield* taskLockTakenAt("watchdog"),
    silentAfterMs: published?.silentAfterMs ?? silentAfterMs(settings),
  };
}

/** A sleep stands for checks until its end, or until a job is due, since there is nothing to watch before then. */
export function* sleepCovers(until: number): Work<number> {
  const { at } = yield* only<{ at: number | null }>(sql`select min(run_at) as at from jobwarden.jobs`);
  return Math.min(until, at ?? until);
}

export function checkedLately({ now, lastCheckAt, sleep, silentAfterMs }: Watch): boolean {
  return lastCheckAt !== null && now - Math.max(lastCheckAt, sleep?.covers ?? 0) <= silentAfterMs;
}

/** Why a failure might go unannounced just now. */
export function* readWatchProblems(settings: Settings): Work<Problem[]> {
  const watch = yield* readWatch(settings);
  return [judgeWatch(watch), judgeTasks(yield* readTaskFaults(), watch.now)].filter((each) => each !== null);
}

/** What the health probe answers. */
export function* isWatched(settings: Settings): Work<boolean> {
  return (yield* readWatchProblems(settings)).length === 0;
}

function judgeWatch(watch: Watch): Problem | null {
  if (checkedLately(watch)) return null;
  const { now, lastCheckAt, sleep } = watch;
  if (sleep && sleep.until > now) {
    return newProblem("watchdog-silent", null, {
      fact: `Jobs are due, and nothing has woken the workers, which sleep until ${moment(isoTime(sleep.until), now)}.`,
      next: "Set wakeUrl in every process that enqueues, or shorten idle.wakeEvery.",
    });
  }
  const since = lastCheckAt === null ? "yet" : `since its last check at ${moment(isoTime(lastCheckAt), now)}`;
  return newProblem("watchdog-silent", null, {
    fact: `No watchdog has run ${since}, so failures may go unnoticed.`,
    next: `Start ${command("work")}, ${command("watch")} or ${command("serve")}; if one is running, read its log.`,
  });
}
