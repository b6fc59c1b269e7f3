import { open } from "node:fs/promises";
import { messageOf, UsageError } from "../../base/errors.js";

/** The text of a file that is read whole has to fit in one string. */
const MOST_MIB = 256;

const CAUSES: Record<string, string> = {
  ENOENT: "there is no such file. Check the path.",
  EISDIR: "it is a folder. Give the path of a file.",
  EACCES: "permission is denied. Check the file's owner and mode.",
};

/** The bytes of a file, or of standard input for "-", as they arrive. */
export async function openInputFile(path: string): Promise<{ chunks: AsyncIterable<Buffer>; source: string }> {
  const source = path === "-" ? "Standard input" : path;
  const refuse = (cause: unknown): never => {
    throw unreadable(source, cause);
  };
  const stream = path === "-" ? process.stdin : (await open(path).catch(refuse)).createReadStream();
  async function* chunks(): AsyncGenerator<Buffer> {
    try {
      yield* stream;
    } catch (cause) {
      refuse(cause);
    }
  }
  return { chunks: chunks(), source };
}

/** The same, all at once. */
export async function readInputFile(path: string): Promise<{ bytes: Buffer; source: string }> {
  const { chunks, source } = await openInputFile(path);
  const read: Buffer[] = [];
  let size = 0;
  for await (const chunk of chunks) {
    size += chunk.length;
    if (size > MOST_MIB * 2 ** 20) throw new UsageError(`${source} is larger than ${MOST_MIB} MiB. Check the path.`);
    read.push(chunk);
  }
  return { bytes: Buffer.concat(read), source };
}

export function unreadable(path: string, cause: unknown): UsageError {
  const reason = CAUSES[(cause as NodeJS.ErrnoException).code ?? ""] ?? messageOf(cause);
  return new UsageError(`${path} cannot be read: ${reason}`, { cause });
}
