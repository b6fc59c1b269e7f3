import type { Clock } from "../../base/clock.js";
import { UsageError } from "../../base/errors.js";
import type { Logger } from "../../base/logger.js";
import type { StoredValue } from "../../base/values/stored-value.js";
import type { Database } from "../../db/store.js";
import type { Work } from "../../db/work.js";
import type { Fence } from "../claim/claim.js";
import type { Producer } from "../enqueue/producer.js";
import type { JobError } from "../job/job-error.js";
import type { NewJob } from "../job/new-job.js";
import type { Report } from "../settle/ending.js";
import type { EnqueueStore } from "../store.js";
import type { WaitOrder, WaitState } from "../wait/wait.js";
import type { LoggedAttempt } from "./attempt-log.js";
import type { CallNews } from "./calls/handler-calls.js";
import type { JournalEntry, Position } from "./steps/journal.js";
import type { StrayError } from "./stray-errors.js";

// The border between a worker and a handler. Everything that crosses it is plain data, so that the handler can be in
// another process.

/** All that a handler needs for one attempt. */
export interface Assignment extends Fence {
  uuid: string;
  name: string;
  number: number;
  input: StoredValue;
  refs: string | null;
  /** As it is stored, and empty without any. */
  meta: string;
  journal: readonly JournalEntry[];
  /** The attempt's span, for a handler in another process. */
  trace?: string;
}

/** `waited` says that the job has waits on record, which must go with its success. */
export type HandlerEnd =
  { outcome: "succeeded"; result: string | null; hiddenFailure?: JobError | undefined; waited?: boolean } | Report;

/** A handler's link to its worker. Only `ask` has an answer, and it rejects once the attempt has been told to stop. */
export interface WorkerLink {
  /** The attempt's outcome is decided, and nothing more is written for it. */
  readonly over: boolean;
  /** It has timed out, and counts as running until its handler returns. */
  readonly keepsPlace?: boolean;
  /** A sign of life. Null leaves the position or the checkpoint as it is. */
  moved(position: Position | null, checkpoint: StoredValue | null): void;
  /** Whether the code that is under way has read its idempotency key. */
  noteKeyed(keyed: boolean): void;
  /** One of the handler's HTTP calls has started, got its answer or ended. That is no sign of life. */
  called(news: CallNews): void;
  /** Has the worker carry out one of the `Requests`. `askerFor` gives this its types. */
  ask(name: string, args: readonly unknown[]): Promise<unknown>;
  /** Ends the handler by force if the step is still running well after its timeout. Returns the way to call that off. */
  guardStep?(name: string, timeoutMs: number): () => void;
  /** The code of a step that has timed out, which may go on. A handler in another process is killed instead. */
  leftRunning?(code: Promise<unknown>): void;
  /** Works after the attempt's end too. */
  strayed(stray: StrayError): void;
  log(level: keyof Logger, fields: object, message: string): void;
}

/**
 * What a handler can ask of its worker, by name. Each function runs in the worker, whichever process the handler is in,
 * so its arguments and its answer must be plain JSON. The engine's are in `worker-calls.ts`, and a feature's in its hooks.
 */
export type Requests = Record<string, (host: RequestHost, ...args: never[]) => Promise<unknown>>;

export type Asker<Table extends Requests> = <Name extends keyof Table & string>(
  name: Name,
  ...args: Table[Name] extends (host: RequestHost, ...args: infer Args) => unknown ? Args : never
) => ReturnType<Table[Name]>;

export function askerFor<Table extends Requests>(link: WorkerLink): Asker<Table> {
  return (name, ...args) => link.ask(name, args) as ReturnType<Table[typeof name]>;
}

/** What a request can use in the worker. Its calls to the database wait out an outage, so they must be safe to repeat. */
export interface RequestHost extends Pick<WorkerLink, "moved" | "log"> {
  readonly attempt: LinkedAttempt;
  readonly services: { db: Database & EnqueueStore; logger: Logger; clock: Clock };
  /** The longest that a sign of life waits to be written. */
  readonly flushMs: number;
  /** The attempt has finished a step or saved a new checkpoint. */
  advanced: boolean;
  /** Calls the database until it answers or the attempt is over. */
  retry<T>(call: () => Promise<T>): Promise<T>;
  /** The same for a call that answers null if the attempt no longer holds its job. The handler is then told to stop. */
  whileHeld<T>(call: () => Promise<T | null>): Promise<T>;
  /** Commits these entries to the journal, with any progress that is unsaved. */
  save(position: Position | null, entries: readonly JournalEntry[]): Promise<void>;
  /** Commits entries about a failure, which is no sign of life: the attempt may have been stuck until then. */
  saveFailure(entries: readonly JournalEntry[]): Promise<void>;
  /** Commits these entries with the start of a wait, and says how the wait stands. */
  openWait(step: string, order: WaitOrder, position: Position, entries: readonly JournalEntry[]): Promise<WaitState>;
  /** Commits `work`, which adds these jobs, if the attempt still holds its own. */
  writeJobs<T>(jobs: readonly NewJob[], work: () => Work<T>): Promise<T>;
}

/** The attempt as its link sees it. */
export interface LinkedAttempt extends Fence, LoggedAttempt {
  readonly stop: Stop;
  /** True once its outcome is decided. Nothing more is written for it. */
  readonly over: boolean;
  readonly keepsPlace: boolean;
  /** Tells the handler to stop. A null report says that the job is no longer this attempt's. */
  interrupt(report: Report | null): void;
}

/** A running handler, as a feature's call on `ctx` sees it. */
export interface HandlerView extends Producer {
  readonly task: Assignment;
  readonly link: WorkerLink;
  /** The step whose code is calling, also when several run side by side. */
  callingStep(): string | undefined;
  /** Runs a call so that its failure fails the attempt even if the handler does not await it. `what` names the call. */
  track<T>(what: string, run: () => Promise<T>): Promise<T>;
}

/** Where a handler's batches stand among its checkpoints. */
export interface BatchHistory {
  /** The batch is stored whole or cancelled, and so comes before the next checkpoint. */
  noteBatch(id: string): void;
  /** Whether the step, or the code outside steps, has gone on from a checkpoint that was saved after this batch. */
  hasResumedAfter(batchId: string, step: string | undefined): boolean;
}

export function attemptEnded(): UsageError {
  return new UsageError("The attempt has ended. Await each call on ctx before the handler returns.");
}

/** An AbortSignal costs more than the rest of a short job, so one is made only for a handler that asks. */
export class Stop {
  #controller: AbortController | undefined;
  #reason: Error | undefined;

  get reason(): Error | undefined {
    return this.#reason;
  }

  get signal(): AbortSignal {
    this.#controller ??= new AbortController();
    if (this.#reason) this.#controller.abort(this.#reason);
    return this.#controller.signal;
  }

  abort(reason: Error): void {
    this.#reason ??= reason;
    this.#controller?.abort(this.#reason);
  }

  throwIfStopped(): void {
    if (this.#reason) throw this.#reason;
  }
}

export interface Run {
  /** Never rejects. */
  ended: Promise<HandlerEnd>;
  /** Ends the handler by force. Only a handler in another process has it. */
  kill?(): void;
  /** Hears that the attempt has been told to stop, and why. */
  interrupted?(report: Report | null): void;
}

export type Runner = (task: Assignment, link: WorkerLink, stop: Stop) => Run;
