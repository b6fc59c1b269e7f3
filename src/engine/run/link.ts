import type { Logger } from "../../base/logger.js";
import type { Bucket } from "../../base/token-bucket.js";
import type { StoredValue } from "../../base/values/stored-value.js";
import type { BatchOrder, StoredBatch } from "../../features/batches/policy.js";
import type { Fence } from "../claim/claim.js";
import type { QueueAdmission } from "../enqueue/backpressure/options.js";
import type { JobPolicy } from "../job/job-policy.js";
import type { Enqueued } from "../job/new-job.js";
import type { Report } from "../settle/ending.js";
import type { FollowUp, FollowUpHistory } from "./steps/follow-up-queries.js";
import type { JournalEntry, Position, StepRecord } from "./steps/journal.js";
import type { OnceKeyAnswer } from "./steps/once-key.js";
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
  journal: readonly JournalEntry[];
  /** The attempt's span, for a handler in another process. */
  trace?: string;
}

export type HandlerEnd = { outcome: "succeeded"; result: string | null } | Report;

/** Whether a step may run. With a `onceKey`, another job may have done it. */
export type StepStart = Extract<OnceKeyAnswer, { action: "run" | "reuse" | "taken" }>;

/** What a handler asks of its worker. The promises reject once the attempt has been told to stop. */
export interface WorkerLink {
  /** The attempt's outcome is decided, and nothing more is written for it. */
  readonly over: boolean;
  /** It has timed out, and counts as running until its handler returns. */
  readonly keepsPlace?: boolean;
  /** A sign of life. Null leaves the position or the checkpoint as it is. */
  moved(position: Position | null, checkpoint: StoredValue | null): void;
  /** Whether the code that is under way has read its idempotency key. */
  noteKeyed(keyed: boolean): void;
  /** Resolves once the start is committed, with the notes. */
  startStep(step: StepRecord, position: Position, notes: readonly JournalEntry[]): Promise<StepStart>;
  /** A null value says that the step failed, and that it is safe to run again. */
  endStep(step: StepRecord, position: Position, value: StoredValue | null): Promise<void>;
  /** Ends the handler by force if the step is still running well after its timeout. Returns the way to call that off. */
  guardStep?(name: string, timeoutMs: number): () => void;
  note(entries: readonly JournalEntry[]): Promise<void>;
  /** Stores what the schema made of the input, so that later attempts get the same. */
  keepInput(input: StoredValue): Promise<void>;
  /** The code of a step that has timed out, which may go on. A handler in another process is killed instead. */
  leftRunning?(code: Promise<unknown>): void;
  /** Works after the attempt's end too. */
  strayed(stray: StrayError): void;
  earlierFollowUps(): Promise<FollowUpHistory>;
  enqueue(followUps: readonly FollowUp[]): Promise<Enqueued[]>;
  fillBatch(order: BatchOrder): Promise<StoredBatch>;
  /** The limits of a queue that this process's config does not know. */
  publishedAdmission(queue: string): Promise<QueueAdmission | null>;
  /** The workers' definition of a job that this process has no handler for. */
  publishedPolicy(name: string): Promise<JobPolicy | null>;
  /** Resolves once these tokens of a shared rate are the handler's. */
  throttle(name: string, bucket: Bucket, count: number): Promise<void>;
  log(level: keyof Logger, fields: object, message: string): void;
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
}

export type Runner = (task: Assignment, link: WorkerLink, stop: Stop) => Run;
