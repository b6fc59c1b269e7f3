import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync, constants, mkdtempSync, openSync, rmSync } from "node:fs";
import { Socket } from "node:net";
import { constants as osConstants, tmpdir } from "node:os";
import { join } from "node:path";
import type { Readable, Writable } from "node:stream";
import { setImmediate as nextTurn, setTimeout as sleep } from "node:timers/promises";
import { isatty } from "node:tty";
import { BodyTail } from "../features/monitors/report.js";

export interface CommandEnd {
  /** As a shell would give it: 127 for a command that is not found, and 128 plus the number of a signal. */
  exitStatus: number;
  signal: NodeJS.Signals | null;
  /** Why it could not be started. */
  fault: string | null;
  durationMs: number;
  /** The end of both its streams. */
  output: string;
}

type Pipe = { read: number; write: number };

const FORWARDED = ["SIGTERM", "SIGINT", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2"] as const;
/** A process that the command leaves behind may hold its streams open for ever. */
const LAST_OUTPUT_MS = 1_000;

/** Runs a program, with no shell, as if this process were not between it and its caller. It never rejects. */
export async function runCommand(
  words: readonly string[],
  env: NodeJS.ProcessEnv,
  stdout: Writable,
): Promise<CommandEnd> {
  const [file = "", ...args] = words;
  const pipes = openOutputPipes();
  const startedAt = performance.now();
  const tail = new BodyTail();
  let forward: (signal: NodeJS.Signals) => void = () => {};
  const onSignal = (signal: NodeJS.Signals) => {
    // A terminal sends these two to the command itself, and a second one often means "stop at once".
    if (!((signal === "SIGINT" || signal === "SIGQUIT") && isatty(0))) forward(signal);
  };
  for (const signal of FORWARDED) process.on(signal, onSignal);
  try {
    const child = spawn(file, args, {
      env,
      stdio: ["inherit", pipes?.stdout.write ?? "pipe", pipes?.stderr.write ?? "pipe"],
    });
    forward = (signal) => void child.kill(signal);
    const exited = new Promise<[number | null, NodeJS.Signals | null]>((resolve) => {
      child.once("exit", (code, signal) => resolve([code, signal]));
    });
    await once(child, "spawn");
    const [out, err] = [readerOf(pipes?.stdout, child.stdout), readerOf(pipes?.stderr, child.stderr)];
    const closed = Promise.all([out, err].map((stream) => new Promise((resolve) => stream.once("close", resolve))));
    const releases = [copy(out, stdout, tail), copy(err, process.stderr, tail)];

    const [code, signal] = await exited;
    const durationMs = Math.round(performance.now() - startedAt);
    for (const release of releases) release();
    await Promise.race([closed, sleep(LAST_OUTPUT_MS).then(() => nextTurn())]);
    const exitStatus = signal ? 128 + osConstants.signals[signal] : Math.min(code ?? 1, 255);
    return { exitStatus, signal, fault: null, durationMs, output: tail.text() };
  } catch (error) {
    const { code } = error as NodeJS.ErrnoException;
    const way = code === "ENOENT" ? "Check its path; no shell is involved." : "Check that it is an executable file.";
    const fault = `${JSON.stringify(file)} could not be started (${code}). ${way}`;
    return { exitStatus: code === "ENOENT" ? 127 : 126, signal: null, fault, durationMs: 0, output: "" };
  } finally {
    for (const signal of FORWARDED) process.off(signal, onSignal);
  }
}

function readerOf(pipe: Pipe | undefined, socket: Readable | null): Readable {
  if (!pipe) return socket as Readable;
  // The command has its own copy, and the stream ends when the last one is closed.
  closeSync(pipe.write);
  return new Socket({ fd: pipe.read, writable: false });
}

/** Goes at the reader's pace until the returned function is called, and then takes what is left at once. */
function copy(from: Readable, to: Writable, tail: BodyTail): () => void {
  let paced = true;
  from.on("data", (chunk: Buffer) => {
    tail.add(chunk);
    if (!to.write(chunk) && paced) from.pause();
  });
  to.on("drain", () => from.resume());
  // The command learns that its reader has gone as it would without us: its next write fails.
  to.on("error", () => from.destroy());
  return () => {
    paced = false;
    from.resume();
  };
}

/**
 * Real pipes for a command's two output streams, or null where none can be made, as in an image without `mkfifo`.
 * What Node calls a pipe is a socket, and on Linux a script cannot open `/dev/stdout` or `/dev/stderr` if it is one.
 */
function openOutputPipes(): { stdout: Pipe; stderr: Pipe } | null {
  if (process.platform !== "linux") return null;
  let folder: string | undefined;
  try {
    folder = mkdtempSync(join(tmpdir(), "jobwarden-run-"));
    const [stdout, stderr] = [join(folder, "stdout"), join(folder, "stderr")];
    execFileSync("mkfifo", [stdout, stderr], { stdio: "ignore" });
    return { stdout: openPipe(stdout), stderr: openPipe(stderr) };
  } catch {
    // The command must run regardless, and sockets serve for all else.
    return null;
  } finally {
    if (folder) rmSync(folder, { recursive: true, force: true });
  }
}

/** The reading end comes first and does not block, or each end would wait for the other. */
function openPipe(path: string): Pipe {
  return { read: openSync(path, constants.O_RDONLY | constants.O_NONBLOCK), write: openSync(path, constants.O_WRONLY) };
}
