import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";
import { relative } from "node:path";
import { fileURLToPath } from "node:url";

type AnyFunction = (...args: never[]) => unknown;

/** Each file is read once, so a deploy that overwrites it does not change what this process says of its own code. */
const fileDigests = new Map<string, string>();
const paths = new Map<string, string>();

/**
 * Tells whether a step was recorded by the code that is running now. A stamp covers the job's version and handler, the
 * release, and the file that calls the step, which may be a helper far from the handler.
 */
export class CodeStamps {
  readonly #job: string;
  readonly #byPath = new Map<string, string>();

  constructor(job: { version: number; release: string | null; handler: unknown }) {
    this.#job = `${job.version} ${job.release} ${String(job.handler)}`;
  }

  /** For the code that has called `callee`. */
  ofCaller(callee: AnyFunction): string {
    return this.#stamp(pathOfCaller(callee));
  }

  readonly hasChanged = (stamp: string): boolean => this.#stamp(stamp.slice(stamp.indexOf(" ") + 1)) !== stamp;

  #stamp(path: string): string {
    const stamp = this.#byPath.get(path) ?? `${digest(this.#job + fileDigest(path))} ${path}`;
    this.#byPath.set(path, stamp);
    return stamp;
  }
}

function pathOfCaller(callee: AnyFunction): string {
  const { prepareStackTrace, stackTraceLimit } = Error;
  const holder: { stack?: string } = {};
  Error.stackTraceLimit = 1;
  Error.prepareStackTrace = (_, [site]) => site?.getFileName() ?? "";
  Error.captureStackTrace(holder, callee);
  const file = holder.stack ?? "";
  Object.assign(Error, { prepareStackTrace, stackTraceLimit });
  const path = paths.get(file) ?? relative(".", file.startsWith("file:") ? fileURLToPath(file) : file);
  paths.set(file, path);
  return path;
}

function fileDigest(path: string): string {
  const known = fileDigests.get(path) ?? readDigest(path);
  fileDigests.set(path, known);
  return known;
}

function readDigest(path: string): string {
  try {
    return digest(readFileSync(path));
  } catch {
    // A deploy has removed the file, or a bundler has made its name up. The rest of the stamp still counts.
    return "";
  }
}

function digest(content: string | Buffer): string {
  return createHash("sha256").update(content).digest("base64url").slice(0, 12);
}
