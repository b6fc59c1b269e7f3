import { spawn } from "node:child_process";
import type { Duplex } from "node:stream";
import { messageOf } from "../../../base/errors.js";
import { MEGABYTE } from "../../../base/memory.js";
import { childEntry } from "../child-entry.js";
import { FD, type LastWords, readMessages, type ToChild, type ToWorker, toLine } from "./protocol.js";

/** How long a process may take to exit when asked, and its pipes to drain once it has. */
const EXIT_ALLOWANCE_MS = 1_000;
const HAS_GROUPS = process.platform !== "win32";
/** Flags that would have the child run something else, or fight the worker for a port. */
const WORKERS_OWN_FLAG = /^(-[eip]+$|--(eval|print|interactive|input-type|inspect|debug-port|watch|test|env-file))/;

export type Death =
  | LastWords
  | { kind: "heap" }
  | { kind: "exit"; status: number | null; signal: NodeJS.Signals | null }
  | { kind: "unstarted"; reason: string };

/** One child as its worker sees it: its pipes, and its end. */
export function startProcess(maxMemoryBytes: number | null, hear: (news: ToWorker) => void) {
  let cause: Death | undefined;
  let gone = false;
  const child = spawn(process.execPath, [...inheritedFlags(), ...heapFlags(maxMemoryBytes), childEntry()], {
    stdio: ["ignore", "pipe", "pipe", "pipe", "pipe", "pipe"],
    // A group of its own: Ctrl-C in a terminal does not reach it, and a kill takes its own children along.
    detached: HAS_GROUPS,
  });
  // With no descriptors left there are no pipes, and an error follows.
  const pipes = (child.stdio ?? []) as unknown as (Duplex | undefined)[];
  const [stdout, stderr, news, lifeline] = [pipes[1], pipes[2], pipes[FD.news], pipes[FD.lifeline]];
  const orders = pipes[FD.orders];
  // A pipe breaks only because the process has died, and that is reported.
  for (const pipe of pipes) pipe?.on("error", () => {});
  orders?.resume();
  stdout?.on("data", (chunk) => process.stdout.write(chunk));
  stderr?.on("data", (chunk: Buffer) => {
    // V8 aborts with the same signal for other faults too.
    if (chunk.includes("JavaScript heap out of memory")) cause ??= { kind: "heap" };
    process.stderr.write(chunk);
  });
  if (news) readMessages(news, hear);
  if (lifeline) {
    readMessages<LastWords>(lifeline, (lastWords) => {
      cause = lastWords;
    });
  }

  const died = new Promise<Death>((resolve) => {
    child.on("error", (error) => resolve({ kind: "unstarted", reason: messageOf(error) }));
    child.once("close", (status, signal) =>
      resolve((status === 0 ? undefined : cause) ?? { kind: "exit", status, signal }),
    );
    child.once("exit", () => {
      kill();
      gone = true;
      // A program that has left the group can hold the pipes open for ever.
      setTimeout(() => setImmediate(() => pipes.map((pipe) => pipe?.destroy())), EXIT_ALLOWANCE_MS).unref();
    });
  });

  function kill(): void {
    const { pid } = child;
    if (pid === undefined || gone) return;
    try {
      process.kill(HAS_GROUPS ? -pid : pid, "SIGKILL");
    } catch (error) {
      // Nothing is left of the group. macOS says so with EPERM.
      if (!/^E(SRCH|PERM)$/.test((error as NodeJS.ErrnoException).code ?? "")) throw error;
    }
  }

  return {
    /** Resolves once the process is gone and all that it sent has been heard. */
    died,
    kill,
    send: (order: ToChild) => void orders?.write(toLine(order)),
    /** Lets it run its exit hooks. */
    retire(): void {
      orders?.end();
      setTimeout(kill, EXIT_ALLOWANCE_MS).unref();
    },
  };
}

/** The worker's flags, such as a loader that the config needs. A word that is no flag is the value of the one before. */
function inheritedFlags(): string[] {
  let keep = true;
  return process.execArgv.filter((word) => {
    if (word.startsWith("-")) keep = !WORKERS_OWN_FLAG.test(word);
    return keep;
  });
}

/** V8 lets garbage pile up to limits of its own, and must collect it before the process reaches its cap. */
function heapFlags(maxMemoryBytes: number | null): string[] {
  if (maxMemoryBytes === null) return [];
  const megabytes = maxMemoryBytes / MEGABYTE;
  const young = Math.min(16, Math.floor(megabytes / 64));
  return [`--max-old-space-size=${Math.floor(megabytes * 0.9) - 64}`, `--max-semi-space-size=${young}`];
}
