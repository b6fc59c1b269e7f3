import { UsageError } from "./errors.js";
import { quoteValue } from "./text.js";

export const MEGABYTE = 2 ** 20;

/** Node.js and jobwarden take most of this before a handler has run. */
const SMALLEST_CAP = 128 * MEGABYTE;
const LARGEST_CAP = 2 ** 40;

/** Reads a size such as "512MB" or "1.5 GB" as bytes. A megabyte is 1,024 kilobytes, as it is to Node.js and Docker. */
export function parseMemoryCap(value: unknown, what: string): number {
  const [, amount, unit] =
    (typeof value === "string" && /^(\d+(?:\.\d+)?) ?([mg])(?:i?b|i)?$/i.exec(value.trim())) || [];
  const refuse = (cause: string) => new UsageError(`${what} is ${quoteValue(value)}, which ${cause}`);
  if (!amount || !unit) throw refuse('is not a size with a unit. Write it like "512MB" or "2GB".');
  const bytes = Math.round(Number(amount) * (unit.toLowerCase() === "g" ? 1024 : 1)) * MEGABYTE;
  if (bytes < SMALLEST_CAP) throw refuse('leaves no room beside Node.js itself. Give at least "128MB".');
  if (bytes > LARGEST_CAP) throw refuse('is more than a terabyte. Give at most "1024GB".');
  return bytes;
}

export function formatMemory(bytes: number): string {
  return `${Math.ceil(bytes / MEGABYTE).toLocaleString("en")} MB`;
}
