import { command, isoTime, moment } from "./phrases.js";

export interface Watch {
  now: number;
  lastCheckAt: number | null;
  /** How long the watchdogs may go without a check. */
  silentAfterMs: number;
}

export function silentAfterMs(settings: { checkEveryMs: number; workerTimeoutMs: number }): number {
  return 3 * settings.checkEveryMs + settings.workerTimeoutMs;
}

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
