// Errors that start in the program itself: in jobwarden, in a schema, in the runtime.

import { codeTable, type ErrorRule, noEffect, permanent, throttled, transient } from "./classification.js";
import { read, readList, readText } from "./thrown.js";

// By the `name` that each sets as text, which holds in a minified bundle and across copies of the package.
const byName = codeTable([
  ["UsageError InvalidInputError", permanent("validation", noEffect)],
  ["DatabaseUnavailableError", transient("unavailable", noEffect)],
  ["EnqueueUnknownError", transient("network")],
  ["QueueFullError", throttled],
  ["TimeoutError", transient("timeout")],
]);

export const namedErrorRule: ErrorRule = (error) => byName.get(readText(error, "name"));

export function isSchemaError(error: unknown): boolean {
  return /^(\$?ZodError|ValiError)$/.test(readText(error, "name")) && readList(error, "issues", 1).length > 0;
}

/** The effect stays unknown: what failed the schema may be the reply to a call that went through. */
export const schemaRule: ErrorRule = (error) =>
  isSchemaError(error) || read(error, "isJoi") === true ? permanent("validation") : undefined;

const bugTypes = new Set([
  "TypeError",
  "ReferenceError",
  "RangeError",
  "SyntaxError",
  "URIError",
  "EvalError",
  "AssertionError",
]);

export const bugRule: ErrorRule = (error) => {
  const type = readText(error, "name");
  // Text that is not JSON is often a proxy's error page or a reply cut short, which a retry can cure.
  if (type === "SyntaxError" && readText(error, "message").includes("JSON")) return undefined;
  const missingModule = /^(ERR_)?MODULE_NOT_FOUND$/.test(readText(error, "code"));
  return bugTypes.has(type) || missingModule ? permanent("bug") : undefined;
};
