import { DAY, HOUR } from "../../../base/duration.js";
import { UsageError } from "../../../base/errors.js";
import { list, orNull, type Readers, readAll, readText } from "../../../base/options.js";
import { offsetAt, readTimeZone } from "../../../base/time.js";

/** The hours in which a queue's jobs may start. */
export interface WindowOptions {
  /** Such as `"22:00"`. */
  from: string;
  /** Before `from`, it is on the next day. `"24:00"` is the end of the day. */
  to: string;
  /** Default `"UTC"`. */
  timeZone?: string;
  /** The days on which it opens, such as `["sat", "sun"]`. Default: every day. */
  days?: readonly string[];
}

/** When jobs may start. Times count from midnight on the zone's clocks. */
export interface Window {
  fromMs: number;
  toMs: number;
  timeZone: string;
  /** Sunday is 0. */
  days: number[];
}

const WEEKDAY_OF_EPOCH = 4;
const dayNames = ["Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"];

const windowOptions = {
  from: readClock,
  to: readClock,
  timeZone: readTimeZone,
  days: orNull(list(readDay)),
} satisfies Readers<WindowOptions>;

export function readWindow(value: unknown, what: string): Window {
  const { from: fromMs, to: toMs, timeZone, days } = readAll(value, what, windowOptions, ".");
  if (fromMs === DAY) throw new UsageError(`${what}.from is "24:00". Write "00:00".`);
  if (fromMs === toMs) {
    throw new UsageError(`${what} has no length: from and to are the same. A whole day is "00:00" to "24:00".`);
  }
  if (days?.length === 0)
    throw new UsageError(`${what}.days is empty, so it would never open. Leave it out for every day.`);
  return { fromMs, toMs, timeZone, days: [...new Set(days ?? dayNames.keys())].sort() };
}

function readClock(value: unknown, what: string): number {
  const [, hours, minutes, seconds = 0] =
    /^(\d\d?):([0-5]\d)(?::([0-5]\d))?$/.exec(readText(value, what, 64).trim()) ?? [];
  const ms = 1_000 * (3_600 * Number(hours) + 60 * Number(minutes) + Number(seconds));
  if (ms <= DAY) return ms;
  throw new UsageError(`${what} must be a time of day from "00:00" to "24:00", but it is ${JSON.stringify(value)}.`);
}

function readDay(value: unknown, what: string): number {
  const given = readText(value, what, 64).trim().toLowerCase();
  const day = dayNames.findIndex((name) => given.length >= 3 && name.toLowerCase().startsWith(given));
  if (day === -1)
    throw new UsageError(`${what} must be a day such as "mon" or "Monday", but it is ${JSON.stringify(value)}.`);
  return day;
}

/** It goes by what the clocks show, so a clock change makes a window shorter or longer. */
export function isOpen({ fromMs, toMs, timeZone, days }: Window, time: number): boolean {
  const sinceOpening = time + offsetAt(timeZone, time) - fromMs;
  const day = Math.floor(sinceOpening / DAY);
  const length = toMs > fromMs ? toMs - fromMs : toMs + DAY - fromMs;
  return sinceOpening - day * DAY < length && days.includes((day + WEEKDAY_OF_EPOCH) % 7);
}

/** The first time after `now` at which the window opens; null if it is always open. */
export function nextOpening(window: Window, now: number): number | null {
  return openings(window, now, now + 15 * DAY).find((time) => time > now) ?? null;
}

/** The last time up to `now` at which the window opened; null if it is always open. */
export function lastOpening(window: Window, now: number): number | null {
  return openings(window, now - 15 * DAY, now).findLast((time) => time <= now) ?? null;
}

/** A window opens when the clocks reach `from`, or when a clock change moves them into it. */
function openings(window: Window, start: number, end: number): number[] {
  const candidates: number[] = [];
  for (let midnight = (Math.floor(start / DAY) - 2) * DAY; midnight <= end + DAY; midnight += DAY) {
    const [before, after] = [offsetAt(window.timeZone, midnight - DAY), offsetAt(window.timeZone, midnight + 2 * DAY)];
    candidates.push(midnight + window.fromMs - before, midnight + window.fromMs - after);
    for (let time = midnight; before !== after && time < midnight + DAY; time += HOUR / 4) candidates.push(time);
  }
  return candidates.filter((time) => isOpen(window, time) && !isOpen(window, time - 1)).sort((a, b) => a - b);
}

/** "22:00 to 06:00 Europe/Berlin on Sat, Sun". */
export function describeWindow({ fromMs, toMs, timeZone, days }: Window): string {
  const clock = (ms: number) => (ms === DAY ? "24:00" : new Date(ms).toISOString().slice(11, ms % 60_000 ? 19 : 16));
  const chosen = days.length < 7 ? ` on ${days.map((day) => dayNames[day]?.slice(0, 3)).join(", ")}` : "";
  return `${clock(fromMs)} to ${clock(toMs)} ${timeZone}${chosen}`;
}
