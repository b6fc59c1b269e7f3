import type { Fields } from "../../../base/fields.js";
import type { PartialResult } from "./partial-result.js";
import type { LostResult } from "./path.js";

const placeholders = new WeakSet<object>();

export function lostKindOf(result: unknown): LostResult {
  if (typeof result !== "object" || ArrayBuffer.isView(result) || result instanceof ArrayBuffer) return "other";
  return Array.isArray(result) ? "array" : "object";
}

/**
 * Stands in for a result that was not kept whole. It has the fields that were kept, and any other look calls `read`. What
 * JavaScript lets nobody intercept (truth, `typeof`, `Array.isArray`) answers as it did for the real one.
 */
export function placeholderFor(kind: "object" | "array", part: PartialResult | null, read: () => never): unknown {
  if (!part) return withFields(kind === "array" ? [] : {}, {}, read);
  if (!Array.isArray(part.result)) return withFields({}, part.result, read);
  const list = part.result;
  for (const index of part.partial) list[index] = withFields({}, list[index] as Fields, read);
  placeholders.add(list);
  return list;
}

function withFields(target: object, fields: Fields, read: () => never): object {
  const placeholder = new Proxy(target, {
    get: (_, name) => (Object.hasOwn(fields, name) || name === "then" ? fields[name as string] : read()),
    set: read,
    has: read,
    ownKeys: read,
    getPrototypeOf: read,
    getOwnPropertyDescriptor: read,
    defineProperty: read,
    deleteProperty: read,
    isExtensible: read,
  });
  placeholders.add(placeholder);
  return placeholder;
}

export function isPlaceholder(value: unknown): boolean {
  return typeof value === "object" && value !== null && placeholders.has(value);
}
