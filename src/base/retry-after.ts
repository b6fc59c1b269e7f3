/** The header has no upper bound, and one wrong value must not park a job for years. */
export const maxRetryAfterMs = 24 * 60 * 60 * 1000;

/** Looks up a response header by its lower-case name. */
export type HeaderReader = (name: string) => string | undefined;

const months = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];
const clock = String.raw`(?<hour>\d\d):(?<minute>\d\d):(?<second>\d\d)`;

// Date.parse is no help: it takes "-1" for a date and reads the asctime layout as local time.
const dateLayouts = [
  // "Sun, 06 Nov 1994 08:49:37 GMT" and "Sunday, 06-Nov-94 08:49:37 GMT"
  String.raw`^[a-z]{3,9}, (?<day>\d\d?)[ -](?<month>[a-z]{3})[ -](?<year>\d{4}|\d\d) ${clock} (?:GMT|UTC)$`,
  // "Sun Nov  6 08:49:37 1994"
  String.raw`^[a-z]{3} (?<month>[a-z]{3}) {1,2}(?<day>\d\d?) ${clock} (?<year>\d{4})$`,
].map((layout) => new RegExp(layout, "i"));

/** The wait that a response asks for, in whole milliseconds, or null if it names none. */
export function readRetryAfter(header: HeaderReader, now: number, bodySeconds?: unknown): number | null {
  const waitMs =
    parseAmount(header("retry-after-ms"), 1) ??
    parseAmount(header("x-amz-retry-after"), 1) ??
    parseAmount(header("retry-after"), 1000) ??
    untilHttpDate(header("retry-after"), now) ??
    (typeof bodySeconds === "number" && bodySeconds >= 0 ? bodySeconds * 1000 : undefined) ??
    untilRateLimitReset(header, now);
  if (waitMs === undefined || Number.isNaN(waitMs)) return null;
  return Math.min(Math.max(Math.ceil(waitMs), 0), maxRetryAfterMs);
}

function parseAmount(text: string | undefined, unitMs: number): number | undefined {
  return text !== undefined && /^\d+(\.\d+)?$/.test(text.trim()) ? Number(text) * unitMs : undefined;
}

// The reset time comes with every response, but it is only a wait once the allowance is used up.
function untilRateLimitReset(header: HeaderReader, now: number): number | undefined {
  if (header("x-ratelimit-remaining")?.trim() !== "0") return undefined;
  const reset = parseAmount(header("x-ratelimit-reset"), 1);
  if (reset === undefined) return undefined;
  // Services use this one name for epoch milliseconds, epoch seconds and seconds from now.
  if (reset >= 1e12) return reset - now;
  return reset >= 1e9 ? reset * 1000 - now : reset * 1000;
}

function untilHttpDate(text: string | undefined, now: number): number | undefined {
  const date = dateLayouts.map((layout) => layout.exec(text?.trim() ?? "")?.groups).find(Boolean);
  const month = months.indexOf(date?.month?.toLowerCase() ?? "");
  if (date === undefined || month === -1) return undefined;
  const year = date.year?.length === 2 ? expandYear(Number(date.year), now) : Number(date.year);
  return Date.UTC(year, month, Number(date.day), Number(date.hour), Number(date.minute), Number(date.second)) - now;
}

/** The latest year with these last two digits that is at most 50 years ahead. */
function expandYear(twoDigits: number, now: number): number {
  const latest = new Date(now).getUTCFullYear() + 50;
  return latest - ((latest - twoDigits) % 100);
}
