import type { LostResult } from "../../core/step-path.js";

const placeholders = new WeakSet<object>();

export function lostKindOf(result: unknown): LostResult {
  if (typeof result !== "object" || ArrayBuffer.isView(result) || result instanceof ArrayBuffer) return "other";
  return Array.isArray(result) ? "array" : "object";
}

/**
 * Stands in for a result that was not kept. Most such results are never looked at, like the response of a call made for
 * its effect. Any look calls `read`. What JavaScript lets nobody intercept (truth, `typeof`, `Array.isArray`) answers as
 * it did for the real one.
 */
export function placeholderFor(kind: "object" | "array", read: () => never): unknown {
  const placeholder = new Proxy(kind === "array" ? [] : {}, {
    get: (_, name) => (name === "then" ? undefined : read()),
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
