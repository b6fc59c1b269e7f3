import { newProblem, type Problem } from "../admin/inspect/finding.js";
import { command, isoTime, moment } from "../base/phrases.js";
import { type Sql, sql } from "../db/sql.js";
import { takeTaskLock, taskLockTakenAt } from "../db/task-locks.js";
import { databaseTime, holds, type Work } from "../db/work.js";
import { readDefinitions } from "../engine/job/definitions.js";
import { type Settings, silentAfterMs } from "../engine/settings.js";

// Whether anything watches over the jobs. No alert rule can say so, since it is the watchdogs that check the rules.

export interface Watch {
  now: number;
  lastCheckAt: number | null;
  /** How long the watchdogs may go without a check. */
  silentAfterMs: number;
}

const BROKEN_RULE = "broken-rule";

/** Goes by the published pace, since a process that was given only a database knows no `checkEvery`. */
export function* readWatch(settings: Settings): Work<Watch> {
  const published = (yield* readDefinitions<Pick<Watch, "silentAfterMs">>("settings")).get("watchdog");
  return {
    now: yield* databaseTime(),
    lastCheckAt: yield* taskLockTakenAt("watchdog"),
    silentAfterMs: published?.silentAfterMs ?? silentAfterMs(settings),
  };
}

export function checkedLately({ now, lastCheckAt, silentAfterMs }: Watch): boolean {
  return lastCheckAt !== null && now - lastCheckAt <= silentAfterMs;
}

/** Why a failure might go unannounced just now. */
export function* readWatchProblems(settings: Settings): Work<Problem[]> {
  const watch = yield* readWatch(settings);
  return judgeWatch(watch, yield* holds(anyRuleBroken(brokenRuleLapseMs(settings.checkEveryMs))));
}

/** What the health probe answers. */
export function* isWatched(settings: Settings): Work<boolean> {
  return (yield* readWatchProblems(settings)).length === 0;
}

function judgeWatch(watch: Watch, ruleBroken: boolean): Problem[] {
  const { now, lastCheckAt } = watch;
  const since = lastCheckAt === null ? "yet" : `since its last check at ${moment(isoTime(lastCheckAt), now)}`;
  const silent = newProblem("watchdog-silent", null, {
    fact: `No watchdog has run ${since}, so nothing is rescued and no alert is sent.`,
    next: `Start ${command("work")}, ${command("watch")} or ${command("serve")}; if one is running, read its log.`,
  });
  const broken = newProblem("alert-check-fails", null, {
    fact: "The check of the alert rules fails, so failures may go unannounced.",
    next: 'Look for "Could not check" in the logs of the workers and watchdogs.',
  });
  return [...(checkedLately(watch) ? [] : [silent]), ...(ruleBroken ? [broken] : [])];
}

/** It is stored because the process that pings need not be the one that met the fault. */
export function* noteBrokenRule(): Work<void> {
  yield* takeTaskLock(BROKEN_RULE, 0);
}

export function anyRuleBroken(withinMs: number): Sql {
  return sql`exists (
    select 1 from jobwarden.task_locks where purpose = ${BROKEN_RULE} and abs(jobwarden.now() - taken_at) <= ${withinMs})`;
}

/** A broken alert rule is tried, and noted again, after this long. */
export function brokenRuleRetryMs(checkEveryMs: number): number {
  return Math.min(60_000, 12 * checkEveryMs);
}

/** How long such a note counts. */
export function brokenRuleLapseMs(checkEveryMs: number): number {
  return Math.ceil(2.7 * brokenRuleRetryMs(checkEveryMs));
}
