import { command, isoTime, moment } from "../base/phrases.js";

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
