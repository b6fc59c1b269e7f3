import { parseDuration } from "../base/duration.js";
import { UsageError } from "../base/errors.js";
import { didYouMean, duration, readInteger } from "../base/options.js";
import { listSome } from "../base/phrases.js";
import { quoteValue } from "../base/text.js";
import { parseWhen } from "../base/time.js";
import type { Refs } from "../engine/job/new-job.js";
import type { Warden } from "../index.js";

export const MOST_LISTED = 100_000;

/** Reads a flag's text. Flags are checked here as well as in the library, so that a refusal names the flag as typed. */
export type FlagReader<T> = (text: string, flag: string) => T;

export const atLeastASecond = duration(1000);

export function integer(min: number, max: number): FlagReader<number> {
  return (text, flag) => readInteger(/^[+-]?\d+$/.test(text.trim()) ? Number(text) : text, flag, min, max);
}

/** Gives the text back, because the library refuses a small number where it says how long something is kept. */
export function keepTime(text: string, flag: string): string {
  parseDuration(text, flag);
  return text;
}

/** Gives the text back, so that the library counts a duration from the clock that it goes by. */
export function time(usual: "ahead" | "back"): FlagReader<string> {
  return (text, flag) => {
    parseWhen(text, flag, usual);
    return text;
  };
}

/** An empty value is mostly a shell variable that is not set, and must not fall back to the default. */
export function notEmpty(text: string, flag: string): string {
  if (text.trim() !== "") return text;
  throw new UsageError(`${flag} is empty. If it comes from a variable, check that it is set.`);
}

export function repeatable(text: string, earlier: string[] = []): string[] {
  return [...earlier, text];
}

export function ref(text: string, earlier: Refs = {}): Refs {
  const [, name, value] = /^([^=]+)=(.+)$/s.exec(text) ?? [];
  if (name === undefined || value === undefined) {
    throw new UsageError("--ref needs a name and a value. Write it like --ref account=acme.");
  }
  if (Object.hasOwn(earlier, name))
    throw new UsageError(`--ref gives "${name}" twice, and a job has one value for it.`);
  return { ...earlier, [name]: value };
}

/** A misspelt `--name` selects nothing, which reads as good news. So an empty result has its name checked. */
export async function checkingName<Result extends unknown[] | { ids: unknown[] }>(
  warden: Warden,
  name: string | undefined,
  pending: Promise<Result>,
): Promise<Result> {
  const result = await pending;
  const selected = Array.isArray(result) ? result : result.ids;
  if (name === undefined || selected.length > 0) return result;
  requireKnown("job", name, (await warden.status()).jobTypes);
  return result;
}

/** With none known, as in a new database, any name passes. */
export function requireKnown(kind: "job" | "queue", name: string, among: readonly { name: string }[]): void {
  const known = among.map((each) => each.name);
  if (known.length === 0 || known.includes(name)) return;
  const hint = didYouMean(name, known) || ` The ${kind === "job" ? "names" : "queues"} are: ${listSome(known, 20)}.`;
  const code = kind === "job" ? "unknown-job" : "not-found";
  throw new UsageError(`No ${kind} is named ${quoteValue(name)}.${hint}`, { code });
}
