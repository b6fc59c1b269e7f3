import { type Duration, parseDuration } from "../../base/duration.js";
import type { JobwardenErrorCode } from "../../base/error-codes.js";
import { brand, messageOf } from "../../base/errors.js";
import type { ErrorClass } from "./job-error.js";

/** A registered symbol, so that every copy of the package reads it. */
export const kindBrand = Symbol.for("jobwarden.errorKind");

interface PermanentErrorOptions {
  /** The error that led to this one. */
  cause?: unknown;
  /** What dead letters and alerts group the error under. Default: the class of `cause`, else `"other"`. */
  class?: ErrorClass;
}

interface TransientErrorOptions extends PermanentErrorOptions {
  /** The shortest wait before the next attempt. */
  retryAfter?: Duration;
}

/** Throw it when another attempt cannot help: the job becomes a dead letter at once. */
export class PermanentError extends Error {
  static {
    brand(PermanentError, "PermanentError");
    giveCode(PermanentError, "permanent");
  }
  override name = "PermanentError";
  readonly class: ErrorClass | undefined;

  constructor(message: string, options: PermanentErrorOptions = {}) {
    super(message, options);
    Object.defineProperty(this, kindBrand, { value: "permanent" });
    if (new.target !== PermanentError) this.name = new.target.name;
    this.class = options.class;
  }
}

/** Throw it when another attempt may succeed: the job is retried under its policy. */
export class TransientError extends Error {
  static {
    brand(TransientError, "TransientError");
    giveCode(TransientError, "transient");
  }
  override name = "TransientError";
  readonly class: ErrorClass | undefined;
  readonly retryAfterMs: number | undefined;

  constructor(message: string, options: TransientErrorOptions = {}) {
    const { retryAfterMs, remark } = readRetryAfterOption(options.retryAfter);
    super(`${message}${remark}`, options);
    Object.defineProperty(this, kindBrand, { value: "transient" });
    if (new.target !== TransientError) this.name = new.target.name;
    this.class = options.class;
    this.retryAfterMs = retryAfterMs;
  }
}

// Throwing here would replace the handler's error with a permanent one, so a bad wait is only reported.
function readRetryAfterOption(value: Duration | undefined): { retryAfterMs?: number; remark: string } {
  if (value === undefined) return { remark: "" };
  try {
    return { retryAfterMs: parseDuration(value, "retryAfter"), remark: "" };
  } catch (error) {
    return { remark: ` (The wait is ignored. ${messageOf(error)})` };
  }
}

/** Not a declared field: an application's subclass may have a `code` of its own, of any type, and keeps it. */
function giveCode({ prototype }: { prototype: Error }, code: JobwardenErrorCode): void {
  Object.defineProperty(prototype, "code", { value: code, writable: true, configurable: true });
}
