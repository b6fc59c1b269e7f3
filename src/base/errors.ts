import type { JobwardenErrorCode } from "./error-codes.js";

interface CodedErrorOptions extends ErrorOptions {
  /** In place of the class's own. */
  code?: JobwardenErrorCode;
}

/** The base of every error that jobwarden raises on purpose. Its message is fit to show to a person. */
export class JobwardenError extends Error {
  static {
    brand(JobwardenError, "JobwardenError");
  }
  override name = "JobwardenError";
  /** What went wrong. Unlike the message, it stays the same from release to release. */
  readonly code: JobwardenErrorCode;

  constructor(message?: string, options?: CodedErrorOptions) {
    super(message, options);
    this.code = options?.code ?? "internal";
  }
}

/** The call was wrong: an unknown job or option, a bad duration or URL. Nothing was written. */
export class UsageError extends JobwardenError {
  static {
    brand(UsageError, "UsageError");
  }
  override name = "UsageError";

  constructor(message?: string, options?: CodedErrorOptions) {
    super(message, { code: "bad-request", ...options });
  }
}

/** A job's input fails its schema, is too large, or would not come back exactly as given. */
export class InvalidInputError extends UsageError {
  static {
    brand(InvalidInputError, "InvalidInputError");
  }
  override name = "InvalidInputError";
  override readonly code: JobwardenErrorCode = "invalid-input";
  /** In `enqueueMany`, the position of the refused input, from 0. */
  index: number | undefined;
}

/** The database cannot be reached or did not answer in time. From an enqueue, it means that no job was made. */
export class DatabaseUnavailableError extends JobwardenError {
  static {
    brand(DatabaseUnavailableError, "DatabaseUnavailableError");
  }
  override name = "DatabaseUnavailableError";
  override readonly code: JobwardenErrorCode = "unavailable";
}

/** The connection broke while an enqueue was committing and did not come back: the job may exist. */
export class EnqueueUnknownError extends JobwardenError {
  static {
    brand(EnqueueUnknownError, "EnqueueUnknownError");
  }
  override name = "EnqueueUnknownError";
  override readonly code: JobwardenErrorCode = "outcome-unknown";
}

/** A queue is at its `maxDepth` or its `enqueueRate`. Nothing was enqueued. */
export class QueueFullError extends JobwardenError {
  static {
    brand(QueueFullError, "QueueFullError");
  }
  override name = "QueueFullError";
  override readonly code: JobwardenErrorCode = "queue-full";
  /** The name of the queue. */
  readonly queue: string;
  /** The option that refused the call. */
  readonly limit: "maxDepth" | "enqueueRate";
  /** How many jobs wait, counted no further than `maxDepth`. Null when the rate refused the call. */
  readonly depth: number | null;
  /** When the rate lets the call in. Null when the depth refused it. */
  readonly retryAfterMs: number | null;

  constructor(message: string, facts: Pick<QueueFullError, "queue" | "limit" | "depth" | "retryAfterMs">) {
    super(message);
    this.queue = facts.queue;
    this.limit = facts.limit;
    this.depth = facts.depth;
    this.retryAfterMs = facts.retryAfterMs;
  }
}

/** `enqueueBatch` stopped before the end of its source. The chunks stored until then still run; the follow-up does not. */
export class BatchIncompleteError extends JobwardenError {
  static {
    brand(BatchIncompleteError, "BatchIncompleteError");
  }
  override name = "BatchIncompleteError";
  override readonly code: JobwardenErrorCode = "batch-incomplete";
  readonly batchId: string;

  constructor(message: string, batchId: string, options?: ErrorOptions) {
    super(message, options);
    this.batchId = batchId;
  }
}

/** The text of anything thrown. Node leaves the message empty when every address of a host refuses. */
export function messageOf(error: unknown): string {
  if (error instanceof AggregateError && error.message === "") return messageOf(error.errors[0]);
  return error instanceof Error ? error.message : String(error);
}

/**
 * Makes `instanceof` hold for this class across copies of the package. A process has several when a bundler gives each
 * route its own, or loads the ES modules beside the CommonJS. The name is given because a minifier changes the class's.
 */
export function brand(errorClass: { prototype: Error }, name: string): void {
  const mark = Symbol.for(`jobwarden.${name}`);
  Object.defineProperty(errorClass.prototype, mark, { value: true });
  Object.defineProperty(errorClass, Symbol.hasInstance, {
    value(this: { prototype: Error }, value: unknown): boolean {
      // A subclass inherits this method, and not every instance of its parent is one of its own.
      if (this !== errorClass) return Function.prototype[Symbol.hasInstance].call(this, value);
      return typeof value === "object" && value !== null && mark in value;
    },
  });
}
