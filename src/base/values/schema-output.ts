/*
 * A schema's output is often not its input: it has defaults, lacks unknown fields, and may hold what a transform made.
 * A job stores both. With `{ day: text to Date, id: a random default }`:
 *
 *   given      { day: "2026-12-25", ssn: "078-05-1120" }
 *   input      { day: "2026-12-25", id: "7f3c" }     shown, corrected, and checked again before each attempt
 *   made       { day: Date, id: "7f3c" }             what every attempt gets
 *
 * These functions compare and combine such values. They walk only plain objects and arrays.
 */
import { types } from "node:util";
import { type Fields, setField } from "../collections.js";
import { INPUT_LIMITS, typeName } from "./codec.js";

type Kind = "fields" | "list" | "date" | "bytes" | "opaque" | "null" | "plain";

function kindOf(value: unknown): Kind {
  if (value === null || value === undefined) return "null";
  if (typeof value === "function" || typeof value === "symbol") return "opaque";
  if (typeof value !== "object") return "plain";
  const type = typeName(value);
  if (type === "Object" || type === null) return "fields";
  if (type === "Array") return "list";
  if (type === "Date" && types.isDate(value) && !Number.isNaN(value.getTime())) return "date";
  return type === "Buffer" || type === "Uint8Array" ? "bytes" : "opaque";
}

function fieldOf(container: unknown, key: string): unknown {
  const walkable = typeof container === "object" && container !== null;
  return walkable && Object.hasOwn(container, key) ? (container as Fields)[key] : undefined;
}

function mapFields(container: unknown, map: (value: unknown, key: string) => unknown): Fields {
  if (Array.isArray(container)) return Array.from(container, (item, index) => map(item, String(index))) as never;
  const mapped: Fields = Object.getPrototypeOf(container) === null ? Object.create(null) : {};
  for (const [key, value] of Object.entries(container as Fields)) setField(mapped, key, map(value, key));
  return mapped;
}

const hasFields = (value: unknown) => !ArrayBuffer.isView(value) && Object.keys(value as object).length > 0;

/** Whether this may hold a part of the input where it cannot be seen: in a private field, or in a closure. */
function mayHide(value: unknown): boolean {
  if (kindOf(value) !== "opaque" || hasFields(value)) return false;
  return !(value instanceof URL || types.isMap(value) || types.isSet(value) || types.isRegExp(value));
}

const isWalked = (kind: Kind) => kind === "fields" || kind === "list";

/** Equality of a stored value and any other, whatever the order of their keys. */
export function alike(stored: unknown, other: unknown): boolean {
  if (Object.is(stored, other)) return true;
  const kind = kindOf(stored);
  if (kind !== kindOf(other)) return false;
  if (kind === "date") return Number(stored) === Number(other);
  if (kind === "bytes") return Buffer.compare(stored as Uint8Array, other as Uint8Array) === 0;
  if (!isWalked(kind)) return false;
  const [left, right] = [stored as Fields, other as Fields];
  const keys = Object.keys(left);
  if (keys.length !== Object.keys(right).length) return false;
  return keys.every((key) => Object.hasOwn(right, key) && alike(left[key], right[key]));
}

/**
 * A copy with `undefined` in place of what the codec cannot store, such as a URL, and whether nothing was left out.
 * With `openInstances`, an instance of a class gives its own fields, which is where its defaults are to be found.
 */
export function storablePart(output: unknown, openInstances = false): { part: unknown; whole: boolean } {
  const ancestors: unknown[] = [];
  let whole = true;
  function copy(value: unknown): unknown {
    const kind = openInstances && kindOf(value) === "opaque" && hasFields(value) ? "fields" : kindOf(value);
    if (kind !== "opaque" && !isWalked(kind)) return value;
    if (kind === "opaque" || ancestors.length >= INPUT_LIMITS.levels || ancestors.includes(value)) {
      whole = false;
      return undefined;
    }
    ancestors.push(value);
    const copied = mapFields(value, copy);
    ancestors.pop();
    return copied;
  }
  return { part: copy(output), whole };
}

/** A fresh output with the values that were made earlier. Only what could not be stored, or is new, stays fresh. */
export function withEarlierValues(fresh: unknown, made: unknown): unknown {
  const kind = kindOf(fresh);
  if (made === undefined || kind === "opaque") return fresh;
  if (made === null || kind === "null") return made;
  // A deploy has changed this field's type, and the new handler could not use the old value.
  if (kind !== kindOf(made) || typeof fresh !== typeof made) return fresh;
  if (!isWalked(kind) || (kind === "list" && (fresh as unknown[]).length !== (made as unknown[]).length)) return made;
  return mapFields(fresh, (value, key) => withEarlierValues(value, fieldOf(made, key)));
}

/** The given values with the fields that the output has added, and with `strip` without those that it lacks. */
export function reshape(given: unknown, made: unknown, strip: boolean): unknown {
  if (given === undefined) return made;
  const kind = kindOf(given);
  if (!isWalked(kind) || kind !== kindOf(made)) return given;
  const reshaped = mapFields(given, (value, key) => reshape(value, fieldOf(made, key), strip));
  if (kind === "list") return reshaped;
  for (const [key, value] of Object.entries(made as Fields)) {
    if (value !== undefined && !Object.hasOwn(reshaped, key)) setField(reshaped, key, value);
  }
  if (strip) for (const key of Object.keys(reshaped)) if (!Object.hasOwn(made as Fields, key)) delete reshaped[key];
  return reshaped;
}

/**
 * Finds the fields that a schema has no use for, which its output does not tell once a transform has renamed some. The
 * schema is given `watched`, a copy that notes each field that is read.
 */
export function watchReads(input: unknown): { watched: unknown; usedPart(output: unknown): unknown } {
  const reads = new Map<unknown, Set<string>>();

  function watch(value: unknown): unknown {
    const kind = kindOf(value);
    if (!isWalked(kind)) return value;
    const copy = mapFields(value, watch);
    if (kind === "list") return copy;
    const read = new Set<string>();
    reads.set(value, read);
    for (let [key, field] of Object.entries(copy)) {
      const get = () => {
        read.add(key);
        return field;
      };
      const set = (next: unknown) => {
        field = next;
      };
      Object.defineProperty(copy, key, { get, set, enumerable: true, configurable: true });
    }
    return copy;
  }

  function prune(value: unknown, output: unknown, hiding: boolean): unknown {
    // A part that is not at its own place in the output may be what is hidden there, so it is kept whole.
    if (!isWalked(kindOf(value)) || (hiding && (output === undefined || mayHide(output)))) return value;
    const pruned = mapFields(value, (field, key) => prune(field, fieldOf(output, key), hiding));
    const read = reads.get(value);
    // An object of which nothing was read may have been passed on as it is.
    if (read?.size) for (const key of Object.keys(pruned)) if (!read.has(key)) delete pruned[key];
    return pruned;
  }

  return {
    watched: watch(input),
    usedPart(output) {
      const seen = new Set<unknown>();
      readAll(output, seen);
      return prune(input, output, [...seen].some(mayHide));
    },
  };
}

/** A part of the input that the output holds by reference is in use, although the schema may not have looked at it. */
function readAll(value: unknown, seen: Set<unknown>): void {
  if (typeof value === "function") seen.add(value);
  if (typeof value !== "object" || value === null || ArrayBuffer.isView(value) || seen.has(value)) return;
  seen.add(value);
  for (const each of types.isMap(value) || types.isSet(value) ? value : Object.values(value)) readAll(each, seen);
}
