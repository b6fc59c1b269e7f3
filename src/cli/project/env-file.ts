import { readFileSync, statSync } from "node:fs";
import { parse } from "dotenv";
import { UsageError } from "../../base/errors.js";
import { decodeText } from "../input/decode-text.js";
import { unreadable } from "../input/read-file.js";

type Warn = (message: string) => void;

/**
 * The variables of a .env file; none if there is no such file. They are read by dotenv, as the application most likely
 * reads them. Node 20's own parser joins a line that has no "=" to the next name.
 */
export function readEnvFile(path: string, warn?: Warn): Map<string, string> {
  const { text, encoding, damaged } = decodeText(readIfPresent(path));
  const variables = new Map(Object.entries(parse(text)));
  const lines = text.split("\n");
  for (const [name, value] of damaged ? variables : []) {
    if (!value.includes("\ufffd")) continue;
    const line = lines.findLastIndex((each) => Object.hasOwn(parse(each), name)) + 1;
    throw new UsageError(
      `${path}, line ${line}: The value of ${name} is not valid ${encoding}. Save the file as UTF-8.`,
    );
  }
  for (const { index, fault } of findFaults(lines, variables)) {
    const message = `${path}, line ${index + 1}: ${fault}`;
    // The file may be shared with a shell or other programs. But to miss a setting of ours is to use the wrong database.
    if (/JOBWARDEN_\w+/.test(lines[index] ?? "")) throw new UsageError(message);
    warn?.(message);
  }
  return variables;
}

/** A variable that is already set stays as it is. */
export function loadEnvFile(path: string, warn: Warn): void {
  for (const [name, value] of readEnvFile(path, warn)) process.env[name] ??= value;
}

/** What dotenv passes over or misreads without a word. A fault never quotes its line, which may hold a secret. */
function* findFaults(lines: readonly string[], variables: ReadonlyMap<string, string>) {
  let openQuote: string | undefined;
  for (const [index, line] of lines.entries()) {
    if (openQuote) {
      if (line.replaceAll(`\\${openQuote}`, "").includes(openQuote)) openQuote = undefined;
      continue;
    }
    if (/^\s*(?:#|$)/.test(line)) continue;
    const [name] = Object.keys(parse(line));
    const [, quote = "", rest = ""] = /^[^=:]*[=:]\s*(["'`‘’“”„])(.*)/s.exec(line) ?? [];
    if (name === undefined) {
      yield { index, fault: "This line sets nothing. Write it as NAME=value, or begin it with #." };
    } else if (/[‘’“”„]/.test(quote)) {
      yield { index, fault: `The curly quotes are part of the value of ${name}. Use straight ones.` };
    } else if (quote && !rest.includes(quote)) {
      if (variables.get(name)?.startsWith(quote)) yield { index, fault: `The value of ${name} has no closing quote.` };
      else openQuote = quote;
    }
  }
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
