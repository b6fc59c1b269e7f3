import { types } from "node:util";
import { DAY, MINUTE, parseDuration, type Refuse } from "./duration.js";
import { UsageError } from "./errors.js";
import { didYouMean, readText } from "./options.js";
import { quoteValue } from "./text.js";

const END_OF_9999 = Date.UTC(10_000, 0, 1) - 1;

const YEAR_FIRST =
  /^(\d{4,6})[-/.](\d\d?)[-/.](\d\d?)(?:(?:T|,? )(\d\d?):(\d\d)(?::(\d\d)(?:[.,](\d{1,9}))?)? ?(?:([ap])m\b ?)?(.+)?)?$/i;
const ISO_WITHOUT_SEPARATORS = /^(\d{4})(\d\d)(\d\d)T(\d\d)(\d\d)(\d\d)?/i;
const YEAR_LAST = /^\d\d?[/.-] ?\d\d?[/.-] ?\d{2,4}(?!\d)/;
const RELATIVE = /^(in |\+ ?|- ?)?([\d.,]+(?: ?[a-z][a-z\d .,]*?)?)( ago| from now)?$/i;
/** These begin with a number, as a duration does: "25 Dec 2026", "9am", a Unix time. */
const MEANT_AS_TIME = /jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec|\d ?[ap]m|^\d{8,}$/i;

const EXAMPLES = 'Write it like "2026-12-25T09:00:00Z", or "2026-12-25 09:00" for local time.';
const OUT_OF_RANGE = "is outside the years 1970 to 9999. Check the year.";

/** A fixed time, or a distance from now. The latter stays open, so that the database's clock can say when now is. */
export type When = { time: number } | { fromNowMs: number };

const formats = new Map<string, Intl.DateTimeFormat>();

/** Reads a time, or a duration from now. "in 2h" and "2h ago" say which way; a plain "2h" goes the `usual` way. */
export function parseWhen(value: unknown, what: string, usual: "ahead" | "back"): When {
  const text = typeof value === "string" ? tidy(value) : "";
  if (/^now$/i.test(text)) return { fromNowMs: 0 };
  const [, before, amount, after] = RELATIVE.exec(text) ?? [];
  if (amount === undefined || [YEAR_FIRST, YEAR_LAST, MEANT_AS_TIME].some((form) => form.test(text))) {
    return { time: parseTime(value, what) };
  }
  const way = after ?? before;
  const ms = parseDuration(amount, what);
  return { fromNowMs: (way === undefined ? usual === "back" : /ago|-/i.test(way)) ? -ms : ms };
}

export function timeOf(when: When, now: number): number {
  return "time" in when ? when.time : now + when.fromNowMs;
}

/** Whether the text is a date or time with no zone, and so means something else on each machine. */
export function isLocalTime(text: string): boolean {
  const match = YEAR_FIRST.exec(tidy(text));
  return match !== null && match[9] === undefined;
}

/**
 * Reads a point in time as epoch milliseconds. Text without a zone is local time, and a date alone is
 * its local midnight. `Date.parse` is no help here: it guesses at 03/04 and turns 30 February into March.
 */
export function parseTime(value: unknown, what: string): number {
  const refuse: Refuse = (causeAndWayOut) => {
    const shown = types.isDate(value) ? (value.toJSON() ?? "an invalid Date") : quoteValue(value);
    throw new UsageError(`${what} is ${shown}, which ${causeAndWayOut}`);
  };
  if (typeof value === "number" && Number.isFinite(value)) {
    refuse("is ambiguous: a number can count seconds or milliseconds. Give a Date or an ISO 8601 time.");
  }
  let time = Number.NaN;
  if (types.isDate(value)) time = value.getTime();
  else if (typeof value === "string") time = parseText(tidy(value), refuse);
  if (Number.isNaN(time)) refuse(`is not a time. ${EXAMPLES}`);
  if (time < 0 || time > END_OF_9999) refuse(OUT_OF_RANGE);
  return time;
}

/** Text that was copied from a page or a spreadsheet has no-break spaces, which NFKC makes plain. */
function tidy(text: string): string {
  return text
    .normalize("NFKC")
    .trim()
    .replace(/\s+/g, " ")
    .replace(ISO_WITHOUT_SEPARATORS, (_, year, month, day, hour, minute, second = "00") => {
      return `${year}-${month}-${day}T${hour}:${minute}:${second}`;
    });
}

/** Gives NaN for text that is no time at all. */
function parseText(text: string, refuse: Refuse): number {
  if (YEAR_LAST.test(text)) refuse(`is ambiguous: the day or the month can come first. ${EXAMPLES}`);
  const match = YEAR_FIRST.exec(text);
  if (!match) return Number.NaN;

  const [year = 0, month = 0, day = 0, written = 0, minute = 0, second = 0] = match
    .slice(1, 7)
    .map((digits) => Number(digits ?? 0));
  // West of Greenwich, the first hours of 1970 in UTC still read 1969.
  if (year < 1969 || year > 9999) refuse(OUT_OF_RANGE);
  const date = new Date(Date.UTC(year, month - 1, day));
  if (date.getUTCMonth() !== month - 1 || date.getUTCDate() !== day) {
    refuse("names a day that does not exist. Check the month and the day; the order is year-month-day.");
  }
  const half = match[8]?.toLowerCase();
  const hour = half === undefined ? written : (written % 12) + (half === "p" ? 12 : 0);
  if (written > (half === undefined ? 23 : 12) || minute > 59 || second > 59) {
    refuse("names a time of day that does not exist. Use 00:00:00 to 23:59:59.");
  }

  const ms = Number((match[7] ?? "").padEnd(3, "0").slice(0, 3));
  const wallClock = Date.UTC(year, month - 1, day, hour, minute, second, ms);
  const zone = match[9];
  return zone === undefined ? fromLocal(wallClock, refuse) : wallClock - readOffset(zone, refuse);
}

function readOffset(zone: string, refuse: Refuse): number {
  if (/^(?:Z|UTC|GMT)$/i.test(zone)) return 0;
  if (!/^[+-]\d\d(?::?\d\d)?$/.test(zone)) {
    // A name such as "CST" stands for several zones, and a URL turns a plus sign into a space.
    refuse('does not end in an offset. End it in "Z" for UTC, or like "+02:00", which in a URL is "%2B02:00".');
  }
  const hours = Number(zone.slice(1, 3));
  const minutes = zone.length > 3 ? Number(zone.slice(-2)) : 0;
  if (hours > 23 || minutes > 59) refuse('has an offset that does not exist. Write it like "+02:00".');
  return (zone.startsWith("-") ? -1 : 1) * (hours * 60 + minutes) * MINUTE;
}

/** Tries the offsets in force a day before and a day after: around a clock change none fits, or both do. */
function fromLocal(wallClock: number, refuse: Refuse): number {
  const offsets = new Set([localOffset(wallClock - DAY), localOffset(wallClock + DAY)]);
  const [offset, other] = [...offsets].filter((candidate) => localOffset(wallClock - candidate) === candidate);
  if (offset === undefined) {
    refuse("does not exist in the local time zone: a clock change skips it. Pick another time, or add an offset.");
  }
  if (other !== undefined) {
    refuse(
      "is ambiguous in the local time zone: a clock change repeats it. " +
        `Add ${formatOffset(offset)} for the first time or ${formatOffset(other)} for the second.`,
    );
  }
  return wallClock - offset;
}

function localOffset(time: number): number {
  return Math.round(-new Date(time).getTimezoneOffset() * MINUTE);
}

function formatOffset(offset: number): string {
  return `${offset < 0 ? "-" : "+"}${new Date(Math.abs(offset)).toISOString().slice(11, 16)}`;
}

function formatFor(timeZone: string): Intl.DateTimeFormat {
  let format = formats.get(timeZone);
  if (!format) {
    format = new Intl.DateTimeFormat("en-US", { timeZone, timeZoneName: "longOffset" });
    formats.set(timeZone, format);
  }
  return format;
}

/** An IANA name such as "Europe/Berlin". Without one, times are in UTC, whatever the machine's own zone. */
export function readTimeZone(value: unknown, what: string): string {
  const name = readText(value ?? "UTC", what, 64);
  try {
    // Newer versions of Node also take offsets, which a worker on an older one could not read.
    if (/^[+-]/.test(name)) throw new RangeError("An offset is no time zone.");
    formatFor(name);
    return name;
  } catch (cause) {
    const hint =
      didYouMean(name, Intl.supportedValuesOf("timeZone")) || ' Use a name such as "Europe/Berlin" or "UTC".';
    throw new UsageError(`${what}: there is no time zone ${JSON.stringify(name)}.${hint}`, { cause });
  }
}

/** What the zone's clocks show at this time, minus UTC, in milliseconds. */
export function offsetAt(timeZone: string, time: number): number {
  const [, sign, hours = 0, minutes = 0] = /GMT([+-])(\d\d):(\d\d)/.exec(formatFor(timeZone).format(time)) ?? [];
  return (sign === "-" ? -60_000 : 60_000) * (60 * Number(hours) + Number(minutes));
}
