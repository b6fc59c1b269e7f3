import { execFileSync } from "node:child_process";
import { constants, mkdtempSync, openSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

export interface Pipe {
  read: number;
  write: number;
}

/**
 * Real pipes for a command's two output streams, or null where none can be made, as in an image without `mkfifo`.
 * What Node calls a pipe is a socket, and on Linux a script cannot open `/dev/stdout` or `/dev/stderr` if it is one.
 */
export function openOutputPipes(): { stdout: Pipe; stderr: Pipe } | null {
  if (process.platform !== "linux") return null;
  let folder: string | undefined;
  try {
    folder = mkdtempSync(join(tmpdir(), "jobwarden-run-"));
    const [stdout, stderr] = [join(folder, "stdout"), join(folder, "stderr")];
    execFileSync("mkfifo", [stdout, stderr], { stdio: "ignore" });
    return { stdout: open(stdout), stderr: open(stderr) };
  } catch {
    // The command must run regardless, and sockets serve for all else.
    return null;
  } finally {
    if (folder) rmSync(folder, { recursive: true, force: true });
  }
}

/** The reading end comes first and does not block, or each end would wait for the other. */
function open(path: string): Pipe {
  return { read: openSync(path, constants.O_RDONLY | constants.O_NONBLOCK), write: openSync(path, constants.O_WRONLY) };
}
