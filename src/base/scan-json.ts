import { isKeptExactly } from "./exact-number.js";

/** Its message never quotes the text, which may hold secrets. */
export class JsonFault extends Error {
  readonly offset: number;
  /** How far the scan had read. */
  reached: number;

  constructor(offset: number, message: string) {
    super(message);
    this.offset = offset;
    this.reached = offset;
  }
}

/** A scan looks fewer than this many characters past where it stops, so text beyond them cannot change its result. */
export const LOOKAHEAD = 16;

const SPACE = /[ \t\n\r]*/y;
const NUMBER = /-?(?:0|[1-9]\d*)(?:\.\d+)?(?:e[+-]?\d+)?/iy;
const WORD = /true|false|null/y;
// biome-ignore lint/suspicious/noControlCharactersInRegex: JSON forbids exactly these in a string
const STRING_PART = /[^"\\\0-\x1f]+|\\(?:["\\/bfnrt]|u[\da-fA-F]{4})/y;

const LIKELY_CAUSES: readonly (readonly [RegExp, string])[] = [
  [/^['‘’“”„]/, "JSON takes straight double quotes only."],
  [/^(?:\/[/*]|#)/, "JSON has no comments."],
  [/^.?\0/s, "It holds zero bytes. Save the file as UTF-8."],
  [/^```/, "Remove the Markdown fence around it."],
  [/^(?:-?Infinity|NaN|undefined|None|True|False)\b/, "Its only bare words are true, false and null."],
];

/**
 * Checks the JSON value that starts at `start`, and gives the offset after it. `JSON.parse` alone will not do: it rounds
 * numbers, lets a repeated field replace the first, and its errors quote the text and often give no position.
 */
export function scanJson(text: string, start: number): number {
  return new Scanner(text, start).scan();
}

class Scanner {
  readonly #text: string;
  #at: number;
  /** The open containers: the field names so far of an object, or null for an array. A loop, so depth costs no stack. */
  readonly #open: (Set<string> | null)[] = [];

  constructor(text: string, start: number) {
    this.#text = text;
    this.#at = start;
  }

  scan(): number {
    try {
      do {
        const names = this.#open.at(-1);
        if (names) this.#fieldName(names);
        this.#take(SPACE);
        if (!this.#enterValue()) this.#leaveValue();
      } while (this.#open.length > 0);
      return this.#at;
    } catch (fault) {
      if (fault instanceof JsonFault) fault.reached = this.#at;
      throw fault;
    }
  }

  /** Reads a whole value, or opens a container that has members and returns true. */
  #enterValue(): boolean {
    const first = this.#text[this.#at];
    if (first === "{" || first === "[") {
      this.#at++;
      if (this.#skip(first === "{" ? "}" : "]")) return false;
      this.#open.push(first === "{" ? new Set() : null);
      return true;
    }
    if (first === '"') this.#string();
    else if (!this.#take(WORD)) this.#number();
    return false;
  }

  /** Closes the containers that end here, up to the comma before the next member. */
  #leaveValue(): void {
    while (this.#open.length > 0) {
      const closer = this.#open.at(-1) ? "}" : "]";
      if (this.#skip(",")) {
        const comma = this.#at - 1;
        if (this.#skip(closer)) throw new JsonFault(comma, `JSON allows no comma before "${closer}". Remove it.`);
        return;
      }
      if (!this.#skip(closer)) this.#expected(`"," or "${closer}"`);
      this.#open.pop();
    }
  }

  #fieldName(names: Set<string>): void {
    this.#take(SPACE);
    const start = this.#at;
    if (this.#text[start] !== '"') this.#expected("a field name in double quotes");
    this.#string();
    const name: string = JSON.parse(this.#text.slice(start, this.#at));
    if (names.has(name)) throw new JsonFault(start, "This field is in its object twice. Keep one of the two.");
    names.add(name);
    if (!this.#skip(":")) this.#expected('":" after the field name');
  }

  #string(): void {
    const start = this.#at++;
    while (this.#take(STRING_PART));
    const stop = this.#text[this.#at];
    if (stop === undefined || stop === "\n") {
      throw new JsonFault(start, "This string has no closing quote on its line. Write a line break in it as \\n.");
    }
    if (stop === "\\") throw new JsonFault(this.#at, "JSON has no such escape. Write a backslash as \\\\.");
    if (stop !== '"') throw new JsonFault(this.#at, "A string holds a control character. Escape it, as \\t for a tab.");
    this.#at++;
  }

  #number(): void {
    const start = this.#at;
    if (!this.#take(NUMBER)) this.#expected("a JSON value");
    if (/\d/.test(this.#text[this.#at] ?? "")) {
      throw new JsonFault(start, "A JSON number has no leading zeros. Put it in double quotes to keep them.");
    }
    if (isKeptExactly(this.#text.slice(start, this.#at))) return;
    throw new JsonFault(
      start,
      "This number is too large or has too many digits to be kept exactly. Put it in double quotes, as a string.",
    );
  }

  #take(pattern: RegExp): boolean {
    pattern.lastIndex = this.#at;
    if (!pattern.test(this.#text)) return false;
    this.#at = pattern.lastIndex;
    return true;
  }

  #skip(mark: string): boolean {
    this.#take(SPACE);
    if (this.#text[this.#at] !== mark) return false;
    this.#at++;
    return true;
  }

  #expected(what: string): never {
    if (this.#at >= this.#text.length) {
      throw new JsonFault(this.#text.trimEnd().length, `The JSON ends too early: expected ${what}.`);
    }
    const found = this.#text.slice(this.#at, this.#at + 12);
    const cause = LIKELY_CAUSES.find(([pattern]) => pattern.test(found))?.[1];
    throw new JsonFault(this.#at, `Not valid JSON: expected ${what}.${cause ? ` ${cause}` : ""}`);
  }
}
