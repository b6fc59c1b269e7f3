import { formatDuration } from "../../base/duration.js";
import type { Logger } from "../../base/logger.js";
import { counted } from "../../base/phrases.js";
import { within } from "../../base/promises.js";
import { scrubAndCut } from "../../base/secrets/scrub.js";
import { messageText } from "../job/classify/error-text.js";
import { isBuiltIn } from "../job/internal-names.js";
import type { ErrorClass, ErrorKind, JobError } from "../job/job-error.js";
import type { DeadReason } from "../job/job-view.js";
import type { Refs } from "../job/new-job.js";
import { type AttemptObserver, loggedRefs } from "../run/attempt-log.js";

const PATIENCE_MS = 10_000;
const STOP_PATIENCE_MS = 2_000;

/** What `onError` is told about a failed attempt. It holds no input. */
export interface FailedAttempt {
  /** The job's id. */
  id: string;
  /** The name of the job type. */
  name: string;
  /** The job's queue. */
  queue: string;
  /** The attempt's number, from 1. */
  attempt: number;
  /** Masked as in the logs. */
  refs: Refs;
  /** The step that failed. Null outside a step. */
  step: string | null;
  /** `lost`: its worker died. */
  outcome: "failed" | "timed-out" | "lost";
  /** Whether a retry can help. */
  kind: ErrorKind;
  /** What dead letters and alerts group the error under. */
  class: ErrorClass;
  /** False when the job is now a dead letter. */
  willRetry: boolean;
  /** Why the job is now a dead letter. Null if it is none. */
  deadReason: DeadReason | null;
}

export type OnError = (error: Error, info: FailedAttempt) => unknown;

/** Calls the config's `onError` so that nothing it does can reach a job. */
export class ErrorHook {
  readonly #pending = new Set<Promise<void>>();

  constructor(
    private readonly onError: OnError,
    private readonly logger: Logger,
  ) {}

  report(error: JobError, info: FailedAttempt): void {
    const { onError, logger } = this;
    const fields = { jobId: info.id, jobName: info.name };
    const complain = (what: string) => logger.error(fields, `onError ${what}`);
    // It keeps no process alive, and forgets the call, so that a hook which always hangs costs bounded memory.
    const timer = setTimeout(() => {
      this.#pending.delete(call);
      complain(`has not returned after ${formatDuration(PATIENCE_MS)}, so an error may be missing from the tracker.`);
    }, PATIENCE_MS).unref();
    const call: Promise<void> = Promise.resolve()
      .then(async () => void (await onError(rebuild(error), info)))
      .catch((thrown) => complain(`failed, and the job is not affected: ${scrubAndCut(messageText(thrown), 500)}`))
      .finally(() => {
        clearTimeout(timer);
        this.#pending.delete(call);
      });
    this.#pending.add(call);
  }

  /** Waits briefly for the calls under way. It does not reject. */
  async flush(longestMs = STOP_PATIENCE_MS): Promise<void> {
    const calls = [...this.#pending];
    if (calls.length === 0) return;
    await within(Math.min(longestMs, STOP_PATIENCE_MS), Promise.all(calls), () => new Error("late")).catch(() => {
      const left = calls.filter((call) => this.#pending.delete(call)).length;
      if (left > 0) this.logger.warn({ pending: left }, `Stopped with ${counted(left, "call")} of onError under way.`);
    });
  }
}

/**
 * What was thrown never leaves: an HTTP client's error holds the request's headers, and a driver's the query's values.
 * The tracker gets the stored, scrubbed form as an Error, the same from this process, a child or a rescue.
 */
function rebuild({ type, message, code, stack, causes }: JobError): Error {
  const cause = causes.reduceRight<Error | undefined>((inner, each) => errorOf(each, null, inner), undefined);
  return Object.assign(errorOf({ type, message }, stack, cause), code === null ? {} : { code });
}

function errorOf({ type, message }: JobError["causes"][number], stack: string | null, cause: Error | undefined): Error {
  const error = new Error(message, cause && { cause });
  Object.defineProperty(error, "name", { value: type, writable: true, configurable: true });
  // Frames of this file would have a tracker group all such errors as one.
  error.stack = stack ?? `${type}: ${message}`;
  return error;
}

/** Passes failed attempts to `onError`. One that was fenced off is reported by the process that took its job away. */
export function reportErrorsTo(hook: ErrorHook | null): AttemptObserver | undefined {
  if (!hook) return undefined;
  return ({ id, name, queue, number, refs }, { outcome, error, next }) => {
    const deadReason = next?.state === "dead" ? next.deadReason : null;
    const failed = outcome === "failed" || outcome === "timed-out" || outcome === "lost";
    // A hand-back in the middle of an atMostOnce step is no failure, and still ends in a dead letter.
    if (!error || !next || !(failed || deadReason) || isBuiltIn(name)) return;
    hook.report(error, {
      id,
      name,
      queue,
      attempt: number,
      refs: loggedRefs(refs),
      step: error.step,
      outcome: failed ? outcome : "failed",
      kind: error.kind,
      class: error.class,
      willRetry: next.state === "queued",
      deadReason,
    });
  };
}
