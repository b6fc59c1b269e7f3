import { readFileSync, statSync } from "node:fs";
import { UsageError } from "../../core/errors.js";
import { decodeText, findDamage } from "../input/decode-text.js";
import { unreadable } from "../input/read-file.js";

// Node 20's own parser joins a line that has no "=" to the next name, and keeps the tab before an indented one.
const ASSIGNMENT =
  /^[ \t]*(?:export[ \t]+)?([\w.-]+)[ \t]*=[ \t]*(?:(?:"((?:\\"|[^"])*)"|'([^']*)'|`([^`]*)`)[ \t]*(?:#.*)?|(.*))$/gm;

/** The variables of a .env file; none if there is no such file. */
export function readEnvFile(path: string): Map<string, string> {
  const { text, encoding } = decodeText(readIfPresent(path));
  const variables = new Map<string, string>();
  for (const [, name = "", doubleQuoted, singleQuoted, backquoted, bare = ""] of text.matchAll(ASSIGNMENT)) {
    const unescaped = doubleQuoted?.replaceAll("\\n", "\n").replaceAll('\\"', '"');
    const value = unescaped ?? singleQuoted ?? backquoted ?? bare.replace(/#.*/, "").trim();
    if (findDamage(value) !== -1) {
      throw new UsageError(`${path}: The value of ${name} is not valid ${encoding}. Save the file as UTF-8.`);
    }
    variables.set(name, value);
  }
  return variables;
}

/** A variable that is already set stays as it is. */
export function loadEnvFile(path: string): void {
  for (const [name, value] of readEnvFile(path)) process.env[name] ??= value;
}

export function readIfPresent(path: string): Buffer {
  try {
    // Python projects often keep their virtual environment in a folder named .env.
    const stats = statSync(path, { throwIfNoEntry: false });
    return stats && !stats.isDirectory() ? readFileSync(path) : Buffer.alloc(0);
  } catch (cause) {
    throw unreadable(path, cause);
  }
}
