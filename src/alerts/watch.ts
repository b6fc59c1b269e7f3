import { command, isoTime, moment } from "../base/phrases.js";
import { type Sql, sql } from "../db/sql.js";
import { takeTaskLock, taskLockTakenAt } from "../db/task-locks.js";
import { databaseTime, holds, type Work } from "../db/work.js";
import { readDefinitions } from "../engine/job/definitions.js";
import { type Settings, silentAfterMs } from "../engine/settings.js";

/** Goes by the published pace, since a process that was given only a database knows no `checkEvery`. */
export function* readWatch(settings: Settings): Work<Watch> {
  const published = (yield* readDefinitions<Pick<Watch, "silentAfterMs">>("settings")).get("watchdog");
  return {
    now: yield* databaseTime(),
    lastCheckAt: yield* taskLockTakenAt("watchdog"),
    silentAfterMs: published?.silentAfterMs ?? silentAfterMs(settings),
  };
}

export function alertCheckFails({ checkEveryMs }: Settings): Work<boolean> {
  return holds(anyRuleBroken(brokenRuleLapseMs(checkEveryMs)));
}

export function* isWatched(settings: Settings): Work<boolean> {
  return checkedLately(yield* readWatch(settings)) && !(yield* alertCheckFails(settings));
}

const PURPOSE = "broken-rule";

/** It is stored because the process that pings need not be the one that met the fault. */
export function* noteBrokenRule(): Work<void> {
  yield* takeTaskLock(PURPOSE, 0);
}

export function anyRuleBroken(withinMs: number): Sql {
  return sql`exists (
    select 1 from jobwarden.task_locks where purpose = ${PURPOSE} and abs(jobwarden.now() - taken_at) <= ${withinMs})`;
}

export interface Watch {
  now: number;
  lastCheckAt: number | null;
  /** How long the watchdogs may go without a check. */
  silentAfterMs: number;
}

/** A broken alert rule is tried, and noted again, after this long. */
export function brokenRuleRetryMs(checkEveryMs: number): number {
  return Math.min(60_000, 12 * checkEveryMs);
}

/** How long such a note counts. */
export function brokenRuleLapseMs(checkEveryMs: number): number {
  return Math.ceil(2.7 * brokenRuleRetryMs(checkEveryMs));
}

export const ALERT_CHECK_FAILS =
  'The check of the alert rules fails, so failures may go unannounced. Look for "Could not check" in the logs of the workers and watchdogs.';

export function checkedLately({ now, lastCheckAt, silentAfterMs }: Watch): boolean {
  return lastCheckAt !== null && now - lastCheckAt <= silentAfterMs;
}

/** A database that no watchdog has ever seen is only new, unless something in it `expects` one. */
export function watchdogProblems(watch: Watch, expects: boolean): string[] {
  const { now, lastCheckAt } = watch;
  if (checkedLately(watch) || (lastCheckAt === null && !expects)) return [];
  const since = lastCheckAt === null ? "yet" : `since its last check at ${moment(isoTime(lastCheckAt), now)}`;
  return [
    `No watchdog has run ${since}, so nothing is rescued and no alert is sent. ` +
      `Start ${command("work")}, ${command("watch")} or ${command("serve")}; if one is running, read its log.`,
  ];
}
