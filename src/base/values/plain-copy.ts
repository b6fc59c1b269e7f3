import { types } from "node:util";
import { type Fields, setField } from "../fields.js";
import { HEADERS_NAME, redactFields } from "../secrets/redact-fields.js";
import { INPUT_LIMITS } from "./codec.js";

/**
 * The data in a value that the codec refuses, at full length. An instance gives its `toJSON` or its own fields, a Set a
 * list and a Map an object, and functions are left out. It throws for a cycle or a huge graph, which is what a client's
 * response object is.
 */
export function plainCopy(root: unknown): unknown {
  let valuesLeft = INPUT_LIMITS.bytes / 2;

  function copy(value: unknown, level: number): unknown {
    if (--valuesLeft < 0 || level > INPUT_LIMITS.levels) throw new RangeError("The value has no end.");
    if (typeof value === "function" || typeof value === "symbol") return null;
    if (typeof value !== "object" || value === null) return value;
    if (types.isDate(value)) return Number.isNaN(value.getTime()) ? null : new Date(value.getTime());
    if (types.isUint8Array(value)) return Buffer.from(value);
    if (types.isAnyArrayBuffer(value)) return Buffer.from(value);
    if (types.isNativeError(value)) return redactFields(value);
    if (types.isBoxedPrimitive(value)) return copy(value.valueOf(), level + 1);
    if (Array.isArray(value) || types.isSet(value) || types.isTypedArray(value)) {
      const items: unknown[] = [];
      for (const item of value) items.push(copy(item, level + 1));
      return items;
    }
    const { toJSON } = value as Fields;
    if (typeof toJSON === "function") return copy(toJSON.call(value), level + 1);
    const fields: Fields = {};
    for (const [key, field] of types.isMap(value) ? value : Object.entries(value)) {
      const name = String(key);
      if (typeof field !== "function" && !HEADERS_NAME.test(name)) setField(fields, name, copy(field, level + 1));
    }
    return fields;
  }

  return copy(root, 1);
}
