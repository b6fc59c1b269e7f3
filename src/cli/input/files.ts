import { isAscii } from "node:buffer";
import { readFileSync, statSync } from "node:fs";
import { open } from "node:fs/promises";
import { createRequire } from "node:module";
import { pipeline, type Readable } from "node:stream";
import { parse } from "dotenv";
import { messageOf, UsageError } from "../../base/errors.js";
import { placeAfter } from "../../base/json.js";

/** Only a byte-order mark, which has at most 3 bytes, overrules this label. Nothing is guessed from the content. */
const UTF8_UNLESS_MARKED = { transportLayerEncodingLabel: "utf-8", maxBytes: 3 };

const CAUSES: Record<string, string> = {
  ENOENT: "there is no such file. Check the path.",
  EISDIR: "it is a folder. Give the path of a file.",
  EACCES: "permission is denied. Check the file's owner and mode.",
};

/** The text of a file, or of standard input for "-", as it arrives. */
export async function openInputFile(path: string): Promise<{ pieces: AsyncIterable<string>; source: string }> {
  if (path === "-") return { pieces: decodeStream(process.stdin, "Standard input"), source: "Standard input" };
  const file = await open(path).catch((cause: unknown) => {
    throw unreadable(path, cause);
  });
  return { pieces: decodeStream(file.createReadStream(), path), source: path };
}

export async function* decodeStream(bytes: Readable, source: string): AsyncGenerator<string> {
  try {
    // An error of either stream ends the iteration, so the callback has nothing to do.
    yield* pipeline(bytes, new (sniffer().DecodeStream)(UTF8_UNLESS_MARKED), () => {});
  } catch (cause) {
    throw unreadable(source, cause);
  }
}

export function decodeFile(bytes: Buffer): { text: string; encoding: string } {
  if (isAscii(bytes)) return { text: bytes.toString(), encoding: "UTF-8" };
  const { decodeBuffer, getEncoding } = sniffer();
  return { text: decodeBuffer(bytes, UTF8_UNLESS_MARKED), encoding: getEncoding(bytes, UTF8_UNLESS_MARKED) };
}

/** Loaded on use: it adds about 50 ms to a start, and most commands read only a .env in ASCII. */
function sniffer(): typeof import("encoding-sniffer") {
  return createRequire(import.meta.url)("encoding-sniffer");
}

/** The first sign that a text was saved in another encoding. The decoder puts U+FFFD for bytes that it cannot read. */
export function findMangled(text: string): { index: number; reason: string } | undefined {
  const index = text.search(/[\0\ufffd]/);
  if (index === -1) return undefined;
  const cause =
    text[index] === "\0"
      ? "This holds zero bytes, like UTF-16 with no byte-order mark."
      : "This is not valid UTF-8, or holds the character U+FFFD that stands for lost text.";
  return { index, reason: `${cause} Save the file as UTF-8.` };
}

/**
 * The variables of a .env file; none if there is no such file. They are read by dotenv, as the application most likely
 * reads them. Node 20's own parser joins a line that has no "=" to the next name.
 */
export function readEnvFile(path: string): Map<string, string> {
  const { text } = decodeFile(readIfPresent(path));
  const mangled = findMangled(text);
  const refusal = (index: number, reason: string) =>
    new UsageError(`${path}, line ${placeAfter(text.slice(0, index)).line}: ${reason}`);
  if (mangled) throw refusal(mangled.index, mangled.reason);
  const variables = new Map(Object.entries(parse(text)));
  // dotenv passes over a line that it cannot read. To miss a setting of ours is to use the wrong database.
  for (const { 1: name = "", index } of text.matchAll(/^(?:export |set )?(JOBWARDEN_\w+)/gm)) {
    if (!variables.has(name))
      throw refusal(index, "This line sets nothing. Write it as NAME=value, or begin it with #.");
  }
  return variables;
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

function unreadable(path: string, cause: unknown): UsageError {
  const reason = CAUSES[(cause as NodeJS.ErrnoException).code ?? ""] ?? messageOf(cause);
  return new UsageError(`${path} cannot be read: ${reason}`, { cause });
}
