/*
 * The stored format of inputs and results. Rows outlive releases, so it may only ever grow.
 *
 * It is JSON, and plain JSON data is stored as `JSON.stringify` writes it. That escapes NUL and lone
 * surrogates, so the text fits any text column. What JSON lacks is an object with the key "$jw":
 *
 *   undefined                {"$jw":"undefined"}
 *   -0                       {"$jw":"-0"}
 *   NaN, ±Infinity           {"$jw":"number","v":"NaN"}, in results only
 *   Date                     {"$jw":"date","v":"2026-12-25T09:00:00.000Z"}
 *   BigInt                   {"$jw":"bigint","v":"-12"}
 *   Buffer, Uint8Array       {"$jw":"buffer","v":"<base64>"}, {"$jw":"bytes","v":"<base64>"}
 *   object with no prototype {"$jw":"bare","v":{…}}
 *
 * A user's own key "$jw", "$$jw" and so on is stored with one more "$", so it is never read as a tag.
 */

import { types } from "node:util";
import { type Fields, setField } from "../collections.js";
import { InvalidInputError, JobwardenError, messageOf } from "../errors.js";
import { cut } from "../text.js";

export type JsonValue = null | boolean | number | string | JsonValue[] | { [key: string]: JsonValue };

export interface SizeLimits {
  bytes: number;
  levels: number;
  /** Keeps NaN and the infinities. In an input they are refused, since they are a mistake that the caller can hear of. */
  anyNumber?: boolean;
}

export const INPUT_LIMITS: SizeLimits = { bytes: 1024 * 1024, levels: 64 };
export const RESULT_LIMITS: SizeLimits = { ...INPUT_LIMITS, anyNumber: true };

const TAG = "$jw";
const TAG_IN_TEXT = '$jw":';
const TAG_LIKE_KEY = /^\$+jw$/;
const USE_PLAIN_DATA = "Use plain objects, arrays, strings, finite numbers, booleans, Dates, BigInts or Buffers.";

type ReadTag = (tag: string, payload: unknown) => unknown;

/** Gives text that `decode` turns into an equal value, or throws an `InvalidInputError` naming the field. */
export function encode(value: unknown, what: string, limits: SizeLimits = INPUT_LIMITS): string {
  return new Encoder(what, limits).encode(value);
}

/** What `encode` would stringify. It shares its strings with the value, and nothing that can change. */
export function encodable(value: unknown, what: string): JsonValue {
  return new Encoder(what, INPUT_LIMITS).copy(value);
}

/** What `decode` would make of the encoded value. It too shares its strings with the value. */
export function copyOf(value: unknown): unknown {
  return revive(encodable(value, "The value"), exactly);
}

/** Stringifies a checked copy, so a getter is read once and a hidden `toJSON` has no say. */
class Encoder {
  private readonly path: (string | number)[] = [];
  private readonly ancestors: object[] = [];
  /** Never more than the final size. It stops the walk early in a huge or heavily shared graph. */
  private bytesAtLeast = 0;
  private readonly what: string;
  private readonly limits: SizeLimits;

  constructor(what: string, limits: SizeLimits) {
    this.what = what;
    this.limits = limits;
  }

  encode(value: unknown): string {
    let text: string;
    try {
      text = JSON.stringify(this.copy(value));
    } catch (error) {
      if (error instanceof InvalidInputError) throw error;
      // The getter's own words stay in `cause`: they may quote a secret.
      throw new InvalidInputError(this.refusal("throws when it is read. Pass plain data."), { cause: error });
    }
    // A UTF-16 unit takes at most three bytes, so short text needs no count.
    if (text.length * 3 > this.limits.bytes && Buffer.byteLength(text) > this.limits.bytes) this.refuseSize();
    return text;
  }

  copy(value: unknown): JsonValue {
    switch (typeof value) {
      case "string":
        this.count(value.length + 2);
        return value;
      case "boolean":
        return value;
      case "number":
        if (!Number.isFinite(value) && this.limits.anyNumber) return this.tag("number", String(value));
        if (!Number.isFinite(value)) this.refuse(`is ${value}, which JSON cannot hold. Use a finite number or null.`);
        return Object.is(value, -0) ? this.tag("-0") : value;
      case "undefined":
        return this.tag("undefined");
      case "bigint":
        // Hexadecimal digits take linear time to write and decimal ones do not, so they are measured first.
        if (value.toString(16).length > this.limits.bytes) this.refuseSize();
        return this.tag("bigint", value.toString());
      case "object":
        return value === null ? null : this.copyObject(value);
      default:
        return this.refuse(`is a ${typeof value}, which is not data. Leave it out.`);
    }
  }

  private copyObject(value: object): JsonValue {
    const type = typeName(value);
    if (type === "Object") return this.copyFields(value);
    if (type === "Array" && Array.isArray(value)) return this.copyItems(value);
    if (type === null) return { [TAG]: "bare", v: this.copyFields(value) };
    if (type === "Date" && types.isDate(value)) {
      if (Number.isNaN(value.getTime())) this.refuse("is an invalid Date. Use a valid one or null.");
      return this.tag("date", value.toISOString());
    }
    if ((type === "Buffer" || type === "Uint8Array") && types.isUint8Array(value)) {
      if (value.length > this.limits.bytes) this.refuseSize();
      return this.tag(type === "Buffer" ? "buffer" : "bytes", Buffer.from(value).toString("base64"));
    }
    return this.refuse(`is an instance of ${cut(type, 60)}, which would not come back as one. ${USE_PLAIN_DATA}`);
  }

  private copyItems(items: readonly unknown[]): JsonValue {
    this.enter(items);
    this.count(items.length * 2);
    const copy: JsonValue[] = [];
    for (let index = 0; index < items.length; index++) {
      this.path.push(index);
      const item = items[index];
      if (item === undefined && !(index in items)) this.refuse("is a hole in a sparse array. Fill it with null.");
      copy.push(this.copy(item));
      this.path.pop();
    }
    const named = Object.keys(items)[items.length];
    if (named !== undefined) {
      this.path.push(named);
      this.refuse("is a named property of an array, which would be lost. Use an object.");
    }
    this.ancestors.pop();
    return copy;
  }

  private copyFields(fields: object): JsonValue {
    this.enter(fields);
    const copy: Fields<JsonValue> = {};
    for (const key of Object.keys(fields)) {
      this.count(key.length + 4);
      this.path.push(key);
      const storedKey = key[0] === "$" && TAG_LIKE_KEY.test(key) ? `$${key}` : key;
      setField(copy, storedKey, this.copy((fields as Fields)[key]));
      this.path.pop();
    }
    this.ancestors.pop();
    return copy;
  }

  private enter(container: object): void {
    if (this.ancestors.includes(container)) this.refuse("refers back to an object that contains it. Remove the cycle.");
    if (this.ancestors.push(container) > this.limits.levels) {
      this.refuse(`is nested more than ${this.limits.levels} levels deep. Flatten it.`);
    }
    for (const symbol of Object.getOwnPropertySymbols(container)) {
      if (Object.prototype.propertyIsEnumerable.call(container, symbol)) {
        this.refuse(`has the key ${cut(String(symbol), 60)}, which would be lost. Use string keys.`);
      }
    }
    this.count(1);
  }

  private tag(name: string, text?: string): JsonValue {
    this.count(TAG_IN_TEXT.length + name.length + (text?.length ?? 0));
    return text === undefined ? { [TAG]: name } : { [TAG]: name, v: text };
  }

  private count(bytes: number): void {
    this.bytesAtLeast += bytes;
    if (this.bytesAtLeast > this.limits.bytes) this.refuseSize();
  }

  private refuseSize(): never {
    const where = this.path.length === 0 ? "" : ` (the limit is passed at field ${formatPath(this.path)})`;
    const kib = this.limits.bytes / 1024;
    throw new InvalidInputError(
      `${this.what} cannot be stored: it is larger than ${kib < 1024 ? `${kib} KiB` : `${kib / 1024} MiB`}${where}. ` +
        "Keep large data elsewhere and pass its id or address.",
    );
  }

  private refuse(causeAndWayOut: string): never {
    throw new InvalidInputError(this.refusal(causeAndWayOut));
  }

  private refusal(causeAndWayOut: string): string {
    const subject = this.path.length === 0 ? "it" : `field ${formatPath(this.path)}`;
    return `${this.what} cannot be stored: ${subject} ${causeAndWayOut}`;
  }
}

/** Goes by name, since test runners and `vm` make objects whose built-in prototypes are not ours. */
export function typeName(value: object): string | null {
  const prototype: object | null = Object.getPrototypeOf(value);
  if (prototype === Object.prototype) return "Object";
  if (prototype === null) return null;
  const name: unknown = Object.hasOwn(prototype, "constructor") ? prototype.constructor?.name : undefined;
  return typeof name === "string" && name !== "" ? name : "an unnamed class";
}

function formatPath(path: readonly (string | number)[]): string {
  const steps = path.map((step) => {
    if (typeof step === "number") return `[${step}]`;
    return /^[\w$-]{1,60}$/.test(step) ? `.${step}` : `[${JSON.stringify(cut(step, 60))}]`;
  });
  return cut(steps.join("").replace(/^\./, ""), 200);
}

/** The value that `encode` was given. */
export function decode(text: string): unknown {
  const stored = parse(text);
  return text.includes(TAG_IN_TEXT) ? revive(stored, exactly) : stored;
}

/** As `toDisplay`, for a list in which one damaged value must not hide the others. */
export function toDisplayOrNote(text: string): JsonValue {
  try {
    return toDisplay(text);
  } catch (error) {
    return `[${messageOf(error)}]`;
  }
}

/** Plain JSON for people: a Date, a BigInt, NaN and bytes read as strings, undefined as null or not at all. */
export function toDisplay(text: string): JsonValue {
  const stored = parse(text);
  if (!text.includes(TAG_IN_TEXT)) return stored;
  return JSON.parse(JSON.stringify(revive(stored, forPeople)) ?? "null");
}

function parse(text: string): JsonValue {
  try {
    return JSON.parse(text);
  } catch {
    // The parser's error is left out because it quotes the text, which may hold secrets.
    throw new JobwardenError("A stored value is damaged: it is not JSON. Restore the row from a backup.");
  }
}

function revive(stored: JsonValue | undefined, readTag: ReadTag): unknown {
  if (typeof stored !== "object" || stored === null) return stored;
  if (Array.isArray(stored)) return stored.map((item) => revive(item, readTag));
  const { [TAG]: tag, v: payload } = stored;
  if (typeof tag === "string") return readTag(tag, revive(payload, readTag));
  const fields: Fields = {};
  for (const key of Object.keys(stored)) {
    setField(fields, TAG_LIKE_KEY.test(key) ? key.slice(1) : key, revive(stored[key], readTag));
  }
  return fields;
}

function exactly(tag: string, payload: unknown): unknown {
  switch (tag) {
    case "undefined":
      return undefined;
    case "-0":
      return -0;
    case "number":
      return Number(payload);
    case "date":
      return new Date(String(payload));
    case "bigint":
      return BigInt(String(payload));
    case "buffer":
      return Buffer.from(String(payload), "base64");
    case "bytes":
      return new Uint8Array(Buffer.from(String(payload), "base64"));
    case "bare":
      return Object.setPrototypeOf(payload, null);
    default:
      throw new JobwardenError(`A stored value has the unknown type "${cut(tag, 60)}". Upgrade jobwarden to read it.`);
  }
}

function forPeople(tag: string, payload: unknown): unknown {
  return tag === "-0" ? 0 : payload;
}
