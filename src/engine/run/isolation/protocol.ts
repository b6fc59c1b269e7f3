import type { Readable } from "node:stream";
import type { QueueFullError } from "../../../base/errors.js";
import type { Logger } from "../../../base/logger.js";
import type { Assignment, HandlerEnd, WorkerLink } from "../link.js";

// A worker and its child exchange lines of JSON on pipes of their own. Node's IPC channel will not do: it queues what
// a busy event loop sends, so a handler in a tight loop could not get its progress out.

/** The child's descriptors. The lifeline belongs to its guard thread, and closes when the worker dies. */
export const FD = { orders: 3, news: 4, lifeline: 5 } as const;

/** A property of `globalThis` in a child. A config can load a second copy of this package, which must see it too. */
export const CHILD_MARK = Symbol.for("jobwarden.isolatedChild");

export interface ChildSetUp {
  configFile: string;
  /** The worker's, since it may differ from the file's. Null for a Pool, which only the file can make. */
  database: string | null;
  schema: string;
  environment: string;
  /** What the child's settings must agree with. */
  expected: { location: string; canSeal: boolean; jobs: string[] };
  maxMemoryBytes: number | null;
  graceMs: number;
}

export interface SentError {
  name: string;
  message: string;
  /** Of a `QueueFullError`, which a handler may want to catch by its class. */
  full?: Pick<QueueFullError, "queue" | "limit" | "depth" | "retryAfterMs">;
}

/** From the worker to the child. */
export type ToChild =
  | { kind: "set-up"; setUp: ChildSetUp }
  | { kind: "run"; task: Assignment; hardMs: number }
  | { kind: "stop"; reason: SentError }
  | { kind: "answer"; call: number; value: unknown }
  /** A null error stands for the reason of the stop. */
  | { kind: "refusal"; call: number; error: SentError | null };

/** From the child to the worker. */
export type ToWorker =
  | { kind: "ready" }
  | { kind: "unfit"; reason: string }
  /** A `log` is the running handler's. A `line` is the child's own, about no attempt. */
  | { kind: "log" | "line"; level: keyof Logger; fields: object; message: string }
  | { kind: "moved"; args: Parameters<WorkerLink["moved"]> }
  | { kind: "called"; args: Parameters<WorkerLink["called"]> }
  | { kind: "keyed"; keyed: boolean }
  | { kind: "strayed"; args: Parameters<WorkerLink["strayed"]> }
  /** Any of the `Requests`. `step` is the one that the handler is at, in case its process dies. */
  | { kind: "request"; call: number; name: string; args: readonly unknown[]; step: string | null }
  /** A child that is `spent` must not get another job. */
  | { kind: "ended"; end: HandlerEnd; spent: boolean };

/** Why the guard thread killed its process. */
export type LastWords =
  | { kind: "memory"; bytes: number }
  /** A null step stands for the whole job. */
  | { kind: "timeout"; step: string | null; ms: number };

export function toLine(message: ToChild | ToWorker): string {
  return `${JSON.stringify(message)}\n`;
}

/** Not readline, which also splits at Unicode's separators. A last line that a kill cut short is dropped. */
export function readMessages<Message>(stream: Readable, hear: (message: Message) => void): void {
  let partial = "";
  stream.setEncoding("utf8").on("data", (chunk: string) => {
    const lines = chunk.split("\n");
    lines[0] = partial + lines[0];
    partial = lines.pop() ?? "";
    for (const line of lines) hear(JSON.parse(line));
  });
}
