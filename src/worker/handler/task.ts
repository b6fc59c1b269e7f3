import type { BatchOrder, StoredBatch } from "../../core/batch.js";
import type { Fence } from "../../core/claim.js";
import type { Report } from "../../core/ending.js";
import type { QueueIntake } from "../../core/intake-options.js";
import type { JournalEntry, Position, StepRecord } from "../../core/journal.js";
import type { Logger } from "../../core/logger.js";
import type { Enqueued } from "../../core/new-job.js";
import type { StoredValue } from "../../core/stored-value.js";
import type { Bucket } from "../../core/token-bucket.js";
import type { FollowUp } from "../../store/follow-ups.js";

// The border between a worker and a handler. Everything that crosses it is plain data, so that the handler can be in
// another process.

/** All that a handler needs for one attempt. */
export interface Task extends Fence {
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

/** What a handler asks of its worker. The promises reject once the attempt has been told to stop. */
export interface WorkerLink {
  /** A sign of life. Null leaves the position or the checkpoint as it is. */
  moved(position: Position | null, checkpoint: StoredValue | null): void;
  /** Whether the code that is under way has read its idempotency key. */
  noteKeyed(keyed: boolean): void;
  /** Resolves once the start is committed, to null; or to the result of another job that had the same `onceKey`. */
  startStep(step: StepRecord, position: Position): Promise<StoredValue | null>;
  /** A null value says that the step failed, and that it is safe to run again. */
  endStep(step: StepRecord, position: Position, value: StoredValue | null): Promise<void>;
  /** Ends the handler by force if the step is still running well after its timeout. Returns the way to call that off. */
  guardStep?(name: string, timeoutMs: number): () => void;
  enqueue(followUps: readonly FollowUp[]): Promise<Enqueued[]>;
  fillBatch(order: BatchOrder): Promise<StoredBatch>;
  /** The limits of a queue that this process's config does not know. */
  publishedIntake(queue: string): Promise<QueueIntake | null>;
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

export type Runner = (task: Task, link: WorkerLink, stop: Stop) => Run;
