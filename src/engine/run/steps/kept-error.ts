import { HttpError } from "../../job/assert-ok.js";
import { declaredKind } from "../../job/classify/classify-error.js";
import { isObject, read, readText, typeOf } from "../../job/classify/thrown.js";
import { kindBrand, PermanentError } from "../../job/handler-errors.js";

/** What a `catch` is likely to look at in an error. A stored format. */
export interface KeptError {
  /** The name of its class; null when no object was thrown, and `fields` is the value itself. */
  type: string | null;
  fields: unknown;
  /** It was a `PermanentError`. */
  declared: boolean;
}

const LEVELS = 4;
const MAX_FIELDS = 40;
const MAX_CHARACTERS = 2_000;
const MAX_VALUES = 300;
const hiddenFields = ["name", "message", "code", "status", "statusCode", "cause", "response"];
/** Clients hang their requests on their errors, with the credentials. */
const requestFields = /^(_|(config|request|req|options|headers|rawHeaders|socket|stack)$)/;

export function keepError(thrown: unknown): KeptError {
  let left = MAX_VALUES;
  function copy(value: unknown, levels: number): unknown {
    if (typeof value === "string") return value.slice(0, MAX_CHARACTERS);
    if (value === null || typeof value === "boolean" || Number.isFinite(value)) return value;
    if (typeof value !== "object" || levels === 0 || --left < 0 || ArrayBuffer.isView(value)) return undefined;
    if (Array.isArray(value)) return value.slice(0, MAX_FIELDS).map((item) => copy(item, levels - 1));
    const names = new Set([...hiddenFields, ...Object.keys(value).slice(0, MAX_FIELDS)]);
    const fields = [...names].flatMap((name) => {
      const field = requestFields.test(name) ? undefined : copy(read(value, name), levels - 1);
      return field === undefined ? [] : [[name, field]];
    });
    return Object.fromEntries(fields);
  }
  const type = isObject(thrown) ? readText(thrown, "constructor", "name") || typeOf(thrown) : null;
  return { type, fields: copy(thrown, LEVELS), declared: declaredKind(thrown) === "permanent" };
}

const builtIn = new Map<string, object>([
  ["HttpError", HttpError.prototype],
  ["TypeError", TypeError.prototype],
  ["RangeError", RangeError.prototype],
  ["SyntaxError", SyntaxError.prototype],
]);

/** An error with the kept fields. `prototype` is that of its class, if this process has met it. */
export function reviveError({ type, fields, declared }: KeptError, prototype: object | undefined): unknown {
  if (type === null) return fields;
  const fallback = builtIn.get(readText(fields, "name")) ?? (declared ? PermanentError.prototype : Error.prototype);
  const error: object = Object.setPrototypeOf(new Error(readText(fields, "message")), prototype ?? fallback);
  if (declared) Object.defineProperty(error, kindBrand, { value: "permanent" });
  return Object.defineProperties(error, Object.getOwnPropertyDescriptors(fields ?? {}));
}
