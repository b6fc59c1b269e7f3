import { UsageError } from "./errors.js";
import { didYouMean } from "./nearest.js";
import { readText } from "./options.js";

const formats = new Map<string, Intl.DateTimeFormat>();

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
