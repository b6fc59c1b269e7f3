import { UsageError } from "./errors.js";
import { quoteValue } from "./text.js";

/** A number of milliseconds, or text as people type it: `"90 s"`, `"1h30m"`, `"1.5h"`, `"7d"`. */
export type Duration = number | string;

export const SECOND = 1000;
export const MINUTE = 60 * SECOND;
export const HOUR = 60 * MINUTE;
export const DAY = 24 * HOUR;

/** Ten years with their leap days. */
export const MAX_DURATION_MS = 3653 * DAY;

const UNITS: readonly (readonly [RegExp, number])[] = [
  [/^(?:ms|msecs?|millis|milliseconds?)$/i, 1],
  [/^(?:s|secs?|seconds?)$/i, SECOND],
  [/^(?:m|mins?|minutes?)$/i, MINUTE],
  [/^(?:h|hrs?|hours?)$/i, HOUR],
  [/^(?:d|days?)$/i, DAY],
  [/^(?:w|wks?|weeks?)$/i, 7 * DAY],
  [/^(?:y|yrs?|years?)$/i, 365 * DAY],
];

const PART = /(\d+(?:[.,]\d+)*|\.\d+)\s*([a-z]*)(?:,?\s+and\s+(?=\d)|,?\s+(?=\d))?/giy;
const MAX_TEXT_CHARS = 100;
const EXAMPLES = 'Write it like "500ms", "90s", "1h30m" or "7d".';

/** Throws the refusal that ends the sentence "… is …, which". */
export type Refuse = (causeAndWayOut: string) => never;

const SHOWN_UNITS = [
  { size: DAY, name: "d", minorSize: HOUR, minorName: "h" },
  { size: HOUR, name: "h", minorSize: MINUTE, minorName: "min" },
  { size: MINUTE, name: "min", minorSize: SECOND, minorName: "s" },
] as const;

/** Reads a duration as whole milliseconds, from 0 to ten years. `what` names the option in a refusal. */
export function parseDuration(value: unknown, what: string): number {
  const refuse: Refuse = (causeAndWayOut) => {
    throw new UsageError(`${what} is ${quoteValue(value)}, which ${causeAndWayOut}`);
  };
  const ms = typeof value === "string" ? readText(value.trim(), refuse) : value;
  if (typeof ms !== "number" || Number.isNaN(ms)) refuse(`is not a duration. ${EXAMPLES}`);
  if (ms < 0) refuse("is negative. Give a duration of zero or more.");
  if (ms > MAX_DURATION_MS) refuse("is longer than ten years. Give a shorter duration.");
  return Math.abs(Math.round(ms));
}

/** Gives NaN for text that is no duration at all. */
function readText(text: string, refuse: Refuse): number {
  if (text === "0") return 0;
  if (text.length > MAX_TEXT_CHARS) return Number.NaN;
  const unsigned = text.replace(/^-\s*/, "");
  const parts = [...unsigned.matchAll(PART)];
  if (parts.length === 0 || parts.map((part) => part[0]).join("") !== unsigned) return Number.NaN;

  const seen = new Set<number>();
  let total = 0;
  for (const [, amount = "", unit = ""] of parts) {
    const size = readUnit(amount, unit, refuse);
    if (seen.has(size)) refuse(`gives the unit "${unit}" twice. Give each unit once, as in "1h30m".`);
    seen.add(size);
    total += readAmount(amount, unit, refuse) * size;
  }
  return unsigned === text ? total : -total;
}

function readUnit(amount: string, unit: string, refuse: Refuse): number {
  if (unit === "") {
    refuse(`is ambiguous: ${amount} has no unit. Add one, as in "${amount}s" or "${amount}m".`);
  }
  if (unit === "M") {
    refuse(`is ambiguous: "M" can mean minutes or months. Write "${amount}m" for minutes, or count in days.`);
  }
  if (/^(?:mos?|months?)$/i.test(unit)) {
    refuse('is ambiguous: months differ in length. Count in days, as in "30d".');
  }
  const known = UNITS.find(([names]) => names.test(unit));
  return known ? known[1] : refuse(`has the unknown unit "${unit}". Use ms, s, m, h, d, w or y.`);
}

function readAmount(amount: string, unit: string, refuse: Refuse): number {
  if (/^[1-9]\d{0,2},\d{3}$/.test(amount)) {
    const decimal = Number(amount.replace(",", "."));
    refuse(
      "is ambiguous: the comma can mark thousands or decimals. " +
        `Write "${amount.replace(",", "")}${unit}" or "${decimal}${unit}".`,
    );
  }
  if (/[.,].*[.,]/.test(amount)) refuse("has thousands separators. Write the number without them.");
  return Number(amount.replace(",", "."));
}

/** A duration for people, rounded to two units: "450 ms", "1.5 s", "2 min", "1 h 30 min", "7 d". */
export function formatDuration(ms: number): string {
  if (!Number.isFinite(ms)) return "an unknown time";
  const whole = Math.max(0, Math.round(ms));
  if (whole < SECOND) return `${whole} ms`;
  if (whole < 10 * SECOND) return `${Math.round(whole / 100) / 10} s`;

  // Round before choosing the unit, so that 59 min 59.7 s reads "1 h" and never "60 min".
  const step = SHOWN_UNITS.find((unit) => whole >= unit.size)?.minorSize ?? SECOND;
  const rounded = Math.round(whole / step) * step;
  const unit = SHOWN_UNITS.find(({ size }) => rounded >= size);
  if (!unit) return `${rounded / SECOND} s`;
  const major = `${Math.floor(rounded / unit.size)} ${unit.name}`;
  const minor = (rounded % unit.size) / unit.minorSize;
  return minor === 0 ? major : `${major} ${minor} ${unit.minorName}`;
}
