import { InvalidInputError } from "../../../base/errors.js";
import type { Fields } from "../../../base/fields.js";
import { HEADERS_NAME } from "../../../base/secrets/redact-fields.js";
import { encode, RESULT_LIMITS } from "../../../base/values/codec.js";

/**
 * The data in a library's object, such as the `rows` of a query's result, a model's columns or a response's `status`.
 * That is what a handler reads, so a retry can go on without repeating the step. A stored format.
 */
export interface PartialResult {
  result: Fields | unknown[];
  /** For a list, the items of which only some fields are there. */
  partial: number[];
}

/** Clients hang their requests on their answers, with the credentials. */
const PRIVATE_FIELD = /^(_|(config|request|req|options|url)$)/;

/** Null for what has no fields, such as bytes, and throws once the fields together are too large. */
export function partOf(value: unknown): PartialResult | null {
  let left = RESULT_LIMITS.bytes;

  function isStorable(item: unknown): boolean {
    if (left < 0) throw new RangeError("The result is too large.");
    try {
      left -= encode(item, "The result", RESULT_LIMITS).length;
      return true;
    } catch (error) {
      if (error instanceof InvalidInputError) return false;
      throw error;
    }
  }

  function fieldsOf(object: Fields): Fields {
    // A response has getters on its prototype, and a model shows its columns only in toJSON.
    const shown: unknown = typeof object.toJSON === "function" ? object.toJSON() : null;
    const names = new Set(hasFields(shown) ? Object.keys(shown) : []);
    for (const name in object) names.add(name);
    const open = [...names].filter((name) => !PRIVATE_FIELD.test(name) && !HEADERS_NAME.test(name));
    return Object.fromEntries(open.map((name) => [name, object[name]]).filter(([, field]) => isStorable(field)));
  }

  if (!Array.isArray(value)) return hasFields(value) ? { result: fieldsOf(value), partial: [] } : null;
  const part = { result: [] as unknown[], partial: [] as number[] };
  for (const [index, item] of value.entries()) {
    const whole = isStorable(item);
    if (!whole && !hasFields(item)) return null;
    if (!whole) part.partial.push(index);
    part.result.push(whole ? item : fieldsOf(item));
  }
  return part;
}

function hasFields(value: unknown): value is Fields {
  return typeof value === "object" && value !== null && !(Symbol.iterator in value);
}
