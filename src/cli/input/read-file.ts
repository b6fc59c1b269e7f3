import { readFile } from "node:fs/promises";
import { buffer } from "node:stream/consumers";
import { messageOf, UsageError } from "../../core/errors.js";

/** The text has to fit in one string, and all of its jobs in memory and in one transaction. */
const MOST_MIB = 256;

const CAUSES: Record<string, string> = {
  ENOENT: "there is no such file. Check the path.",
  EISDIR: "it is a folder. Give the path of a file.",
  EACCES: "permission is denied. Check the file's owner and mode.",
};

/** The bytes of a file, or of standard input for "-". */
export async function readInputFile(path: string): Promise<{ bytes: Buffer; source: string }> {
  const source = path === "-" ? "Standard input" : path;
  const bytes = await (path === "-" ? buffer(process.stdin) : readFile(path)).catch((cause: unknown) => {
    throw unreadable(source, cause);
  });
  if (bytes.length > MOST_MIB * 2 ** 20) {
    throw new UsageError(`${source} is larger than ${MOST_MIB} MiB, too much for one transaction. Split it.`);
  }
  return { bytes, source };
}

export function unreadable(path: string, cause: unknown): UsageError {
  const reason = CAUSES[(cause as NodeJS.ErrnoException).code ?? ""] ?? messageOf(cause);
  return new UsageError(`${path} cannot be read: ${reason}`, { cause });
}
