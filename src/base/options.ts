import { distance } from "fastest-levenshtein";
import { parseDuration, SECOND } from "./duration.js";
import { UsageError } from "./errors.js";
import { listSome } from "./phrases.js";

// Each reader takes `what`, the option as its message names it, such as `Job "report": priority`.

const MAX_WORD_CHARS = 200;

export const CHECK_VARIABLE = "If it comes from an environment variable, check that the variable is set.";

/** An options object, or undefined for none. An unknown name is refused with the nearest known one. */
export function readOptions<Name extends string>(
  value: unknown,
  what: string,
  known: readonly Name[],
): Partial<Record<Name, unknown>> {
  const options = readRecord(value, what);
  for (const name of Object.keys(options)) {
    if (known.includes(name as Name)) continue;
    const hint = didYouMean(name, known) || ` The options are: ${known.join(", ")}.`;
    throw new UsageError(`${what}: there is no option "${name}".${hint}`);
  }
  return options as Partial<Record<Name, unknown>>;
}

export type Reader<T> = (value: unknown, what: string) => T;

/** One reader for each option of an interface. With `satisfies`, the compiler keeps the two in step. */
export type Readers<Options> = { [Name in keyof Options]-?: Reader<unknown> };

export type Read<Table> = { [Name in keyof Table]: Table[Name] extends Reader<infer T> ? T : never };

/**
 * Reads an options object by a table of readers, which is the one place for each option's name, default and limits.
 * Messages name an option as `what`, `joint` and its name: `pause: for`, or with "." `retention.dead`. With null it is
 * the name alone.
 *
 *     const readers = { after: orElse(5, integer(1, 1_000)), label: orNull(text(200)) } satisfies Readers<Options>;
 *     const { after, label } = readAll(value, "probe", readers, ".");
 */
export function readAll<Table extends Record<string, Reader<unknown>>>(
  value: unknown,
  what: string,
  readers: Table,
  joint: ": " | "." | null = ": ",
): Read<Table> {
  const given = readOptions(value, what, Object.keys(readers));
  const prefix = joint === null ? "" : what + joint;
  const read = Object.entries(readers).map(([name, reader]) => [name, reader(given[name], prefix + name)]);
  return Object.fromEntries(read);
}

/** `fallback` is written as a user would write it, and is read like their value. */
export function orElse<T>(fallback: unknown, reader: Reader<T>): Reader<T> {
  return (value, what) => reader(value ?? fallback, what);
}

export function orNull<T>(reader: Reader<T>): Reader<T | null> {
  return (value, what) => (value === undefined ? null : reader(value, what));
}

export const integer =
  (min: number, max: number): Reader<number> =>
  (value, what) =>
    readInteger(value, what, min, max);
export const text =
  (maxLength: number): Reader<string> =>
  (value, what) =>
    readText(value, what, maxLength);
export const duration =
  (minMs: number): Reader<number> =>
  (value, what) =>
    readDurationAtLeast(value, what, minMs);
export const choice =
  <Choice extends string>(choices: readonly Choice[]): Reader<Choice> =>
  (value, what) =>
    readChoice(value, what, choices);
export const list =
  <T>(item: Reader<T>): Reader<T[]> =>
  (value, what) =>
    readList(value, what, item);

/** An object with names of the user's choosing, such as `queues`, whose values are all read alike. */
export function byName<T>(reader: Reader<T>): Reader<Map<string, T>> {
  return (value, what) =>
    new Map(
      Object.entries(readRecord(value, what)).map(([name, item]) => [
        readName(name, `${what}: the name`),
        reader(item, `${what}.${name}`),
      ]),
    );
}

/** A function that may be left out. Nothing can check its parameters. */
export function callback<Code>(): Reader<Code | undefined> {
  return (value, what) => {
    if (value !== undefined) checkFunction(value, what);
    return value as Code | undefined;
  };
}

/** For an option that is read later, together with others. */
export const asGiven: Reader<unknown> = (value) => value;

/** An object with names of the user's choosing, or undefined for none. */
export function readRecord(value: unknown, what: string): Record<string, unknown> {
  if (value === undefined) return {};
  if (typeof value !== "object" || value === null || Array.isArray(value)) throw wrong(what, "an object", value);
  return value as Record<string, unknown>;
}

export function readInteger(value: unknown, what: string, min: number, max: number): number {
  if (typeof value === "number" && Number.isInteger(value) && value >= min && value <= max) return value;
  throw wrong(what, `a whole number from ${min.toLocaleString("en")} to ${max.toLocaleString("en")}`, value);
}

export function numberIn(min: number, max: number): Reader<number> {
  return (value, what) => {
    if (typeof value === "number" && value >= min && value <= max) return value;
    throw wrong(what, `a number from ${min} to ${max}`, value);
  };
}

/** Text that both databases store as it is. */
export function readText(value: unknown, what: string, maxLength: number): string {
  if (typeof value !== "string" || value.trim() === "") throw wrong(what, "a text that is not empty", value);
  if (value.length > maxLength) {
    throw new UsageError(`${what} has ${value.length.toLocaleString("en")} characters; the limit is ${maxLength}.`);
  }
  if (value.includes("\0") || /\p{Surrogate}/u.test(value)) {
    throw new UsageError(`${what} holds a NUL or half of a character, which cannot be stored. Remove it.`);
  }
  return value;
}

/** The name of a job, queue or step: one line. */
export function readName(value: unknown, what: string): string {
  const name = readText(value, what, 128);
  if (/\p{Cc}/u.test(name) || name !== name.trim()) {
    throw new UsageError(`${what} ${JSON.stringify(name)} must have no control characters and no spaces at its ends.`);
  }
  return name;
}

export function readChoice<Choice extends string>(value: unknown, what: string, choices: readonly Choice[]): Choice {
  if (choices.includes(value as Choice)) return value as Choice;
  const hint = typeof value === "string" ? didYouMean(value, choices) : "";
  throw wrong(what, `one of ${choices.map((choice) => `"${choice}"`).join(", ")}`, value, hint);
}

export function readFlag(value: unknown, what: string): boolean {
  if (value === undefined || typeof value === "boolean") return value === true;
  throw wrong(what, "true or false", value);
}

export function readList<T>(value: unknown, what: string, readItem: (item: unknown, what: string) => T): T[] {
  if (value === undefined) return [];
  if (!Array.isArray(value)) throw wrong(what, "an array", value);
  return Array.from(value, (item, index) => readItem(item, `${what}[${index}]`));
}

export function checkFunction(value: unknown, what: string): void {
  if (typeof value !== "function") throw wrong(what, "a function", value);
}

export function readDurationAtLeast(value: unknown, what: string, minMs: number): number {
  const ms = parseDuration(value, what);
  if (ms < minMs) throw wrong(what, `at least ${minMs} ms`, value);
  return ms;
}

/** How long something is kept. A small number was most likely meant as days or seconds, and would delete at once. */
export function readKeepTime(value: unknown, what: string): number {
  const ms = parseDuration(value, what);
  if (typeof value !== "number" || value >= SECOND) return ms;
  throw new UsageError(
    `${what} is ${value}, and a bare number counts milliseconds, so nothing would be kept. ` +
      `Add the unit, as in "${value || 7}d" or "${value}s".`,
  );
}

/** Refuses the name of a job, queue or channel that the config does not have. */
export function requireKnown(name: string, known: readonly string[], what: string, noun: string): string {
  if (known.includes(name)) return name;
  const all = known.length > 0 ? ` The ${noun}s are: ${listSome(known, 20)}.` : ` It has no ${noun}s.`;
  throw new UsageError(
    `${what}: the config has no ${noun} named ${JSON.stringify(name)}.${didYouMean(name, known) || all}`,
  );
}

/** Applies a reader unless the option was left out. */
export function optional<T>(value: unknown, read: (value: unknown) => T): T | null {
  return value === undefined ? null : read(value);
}

export function wrong(what: string, expected: string, value: unknown, hint = ""): UsageError {
  return new UsageError(`${what} must be ${expected}, but it is ${describe(value)}.${hint}`);
}

function describe(value: unknown): string {
  // A long text in the wrong place may be a URL or a key, so only a short, plain one is repeated.
  if (typeof value === "string") return /^[\w .,-]{0,24}$/.test(value) ? `"${value}"` : "a text";
  if (Array.isArray(value)) return "an array";
  if (typeof value === "function") return "a function";
  return typeof value === "object" && value !== null ? "an object" : String(value);
}

/** Gives ` Did you mean "x"?` to append to a message, or "" when no known name is close. */
export function didYouMean(word: string, known: readonly string[]): string {
  if (word.length > MAX_WORD_CHARS) return "";
  const typed = word.toLowerCase();
  let nearest: string | undefined;
  let nearestEdits = Number.POSITIVE_INFINITY;
  for (const name of known) {
    const candidate = name.toLowerCase();
    const edits = distance(typed, candidate);
    if (edits < nearestEdits && isClose(typed, candidate, edits)) {
      nearest = name;
      nearestEdits = edits;
    }
  }
  return nearest === undefined ? "" : ` Did you mean "${nearest}"?`;
}

function isClose(typed: string, candidate: string, edits: number): boolean {
  const shorter = Math.min(typed.length, candidate.length);
  const longer = Math.max(typed.length, candidate.length);
  if (edits <= Math.floor(longer / 3)) return true;
  // Two swapped letters count as two edits, which is more than a short name is otherwise allowed.
  if (edits === 2 && [...typed].sort().join("") === [...candidate].sort().join("")) return true;
  return shorter >= 4 && (candidate.includes(typed) || typed.includes(candidate));
}

/** For an option that often comes from an environment variable. */
export function requireSet(value: unknown, what: string): void {
  if (value === undefined || value === null || value === "")
    throw new UsageError(`${what} is missing. ${CHECK_VARIABLE}`, { code: "not-set" });
}

/** An HTTP URL that no message may repeat. */
export function readSecretUrl(value: unknown, what: string): URL {
  requireSet(value, what);
  const text = typeof value === "string" || value instanceof URL ? String(value) : "";
  if (!/^\s*https?:\/\//i.test(text) || !URL.canParse(text)) {
    throw new UsageError(
      `${what} is not an HTTP URL. Write it like "https://example.com/alerts". It is not shown, as it may hold a secret.`,
    );
  }
  return new URL(text);
}
