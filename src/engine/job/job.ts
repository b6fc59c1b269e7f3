import type { ClientBase } from "pg";
import type { Duration } from "../../base/duration.js";
import type { FollowUpOptions } from "../enqueue/options.js";
import type { DeadJob } from "../settle/on-dead.js";
import type { Emitted } from "../wait/events.js";
import type { BatchOutcome, EnqueueBatch } from "./batch-types.js";
import type { RunningTick } from "./job-view.js";
import type { Meta } from "./meta.js";
import type { Enqueued } from "./new-job.js";
import type { WaitCalls } from "./wait-types.js";

/** A job type, made by `defineJob`. */
export interface Job<Given = unknown, Input = Given, Result = unknown> {
  readonly name: string;
  /** Attaches the handler to this job and returns the job, so that a web process need not import handler code. */
  implement<Returned extends Result | Verdict | PromiseLike<Result | Verdict> = Result>(
    run: Handler<Input, Returned>,
    hooks?: {
      /** Runs at least once each time that a job becomes a dead letter. */
      onDead?: OnDead<Input>;
    },
  ): Job<Given, Input, ResultOf<Returned>>;
  /** Carries the type of the input; absent at run time. */
  readonly "~given"?: (input: Given) => void;
  /** Carries the type of the result; absent at run time. */
  readonly "~result"?: Result;
}

/** A job with any input, as lists of jobs hold them. */
export interface AnyJob {
  readonly name: string;
  /** Only marks it as a job. Attach a handler to the job that `defineJob` returned. */
  implement(run: never): unknown;
}

export type Handler<Input, Returned = unknown> = (input: Input, ctx: JobContext) => Returned;

/** The result of a job whose handler returns this. */
export type ResultOf<Returned> = Exclude<Awaited<Returned>, Verdict>;

export type OnDead<Input> = (input: Input, ctx: OnDeadContext) => unknown;

/** The second argument of `onDead`. It runs as a job of its own, so `id`, `attempt` and the steps are its own too. */
export interface OnDeadContext extends JobContext {
  readonly dead: DeadJob;
}

interface JobLogMethod {
  (message: string, ...values: unknown[]): void;
  (fields: object, message?: string, ...values: unknown[]): void;
}

/** Called like pino's. Lines are redacted and carry the job's id, name, attempt and refs. */
export interface JobLog {
  /** Logs the finest detail. */
  trace: JobLogMethod;
  /** Logs at the level `debug`. */
  debug: JobLogMethod;
  /** Logs at the level `info`. */
  info: JobLogMethod;
  /** Logs at the level `warn`. */
  warn: JobLogMethod;
  /** Logs at the level `error`. The attempt goes on. */
  error: JobLogMethod;
  /** The same as `error`. */
  fatal: JobLogMethod;
  /** A log whose lines carry these fields too. */
  child(fields: object): JobLog;
}

/** What a step's function is given. */
export interface StepContext {
  /** Aborted at the step's timeout, and whenever the job's own signal is. */
  signal: AbortSignal;
  /** The same on every attempt, and different for each step. With a `onceKey`, the same for every job. */
  idempotencyKey: string;
}

/** The options of `ctx.step`. */
export interface StepOptions {
  /** A step that runs for this long is aborted as a timeout. Default: only the job's timeouts. */
  timeout?: Duration;
  /** Never run again without a person: any error but your own `TransientError` or `PermanentError` stops the job. */
  atMostOnce?:
    | boolean
    | {
        /** For a step that makes one call: a clear refusal, such as HTTP 429, is an ordinary failure. */
        retryRefusals?: boolean;
      };
  /** Once this step has finished with this key in any job, others get its result and do not run it. */
  onceKey?: string;
  /** The names that the step had before. A job that has started it under one of them goes on with that record. */
  formerly?: string | readonly string[];
}

/** What `ctx.progress` takes. */
export interface ProgressReport {
  /** How many items are done. */
  done?: number;
  /** How many items there are in all. */
  total?: number;
  /** Where a later attempt can go on from. It reads this as `ctx.checkpoint`. */
  checkpoint?: unknown;
}

/** What `ctx.dismiss` and `ctx.snooze` give. Return it from the handler. */
export interface Verdict {
  readonly outcome: "dismissed" | "snoozed";
}

/** A handler's second argument. Its members can be destructured. */
export interface JobContext extends WaitCalls {
  /** The job's id, the same on every attempt. */
  readonly id: string;
  /** Counts from 1, and starts again after a requeue. */
  readonly attempt: number;
  /** What the config's `meta` gave at the enqueue. The jobs that this one makes through `ctx` inherit it. */
  readonly meta: Meta;
  /** Aborted on a timeout, a cancel, a restart or a shutdown. Pass it to `fetch` and the like. */
  readonly signal: AbortSignal;
  /** Called like pino's. Lines are redacted and carry the job's fields. */
  readonly log: JobLog;
  /** The same on every attempt and after a requeue, and unique across databases. */
  readonly idempotencyKey: string;
  /** The last checkpoint given to `progress`, in this attempt or an earlier one. */
  readonly checkpoint: unknown;
  /** In the follow-up of a batch, how that batch ended. Otherwise null. */
  readonly batch: BatchOutcome | null;
  /** In a job that a schedule has made, the tick that it serves. Otherwise null. */
  readonly tick: RunningTick | null;
  /** A named, durable part of the job. Once finished, it returns its stored result and does not run again. */
  step<Result>(name: string, run: (step: StepContext) => Result, options?: StepOptions): Promise<Awaited<Result>>;
  /** PostgreSQL only: a step whose writes through `client` commit together with its record, so exactly once. */
  transaction<Result>(
    name: string,
    run: (client: ClientBase, step: StepContext) => Result,
    options?: Pick<StepOptions, "timeout" | "formerly">,
  ): Promise<Awaited<Result>>;
  /** The present time. In the test kit it follows the fake clock. */
  now(): Date;
  /** Counts as progress only when a value changes. Cheap in a tight loop. */
  progress(report: ProgressReport): void;
  /** "Still working", for work that cannot count. It resets the progress timeout. */
  heartbeat(): void;
  /** Waits for `count` tokens (default 1) of a rate in the config's `throttles`, which all workers share. */
  throttle(name: string, count?: number): Promise<void>;
  /** `return ctx.dismiss("card declined")` ends the job as an expected dead end: recorded, with no alert. */
  dismiss(reason: string): Verdict;
  /** `return ctx.snooze("5m")` runs the job again later, with no attempt spent. */
  snooze(duration: Duration): Verdict;
  /** A follow-up job. It inherits this job's refs, and a retry that asks for it again does not make a second one. */
  enqueue<Given, Input>(
    job: Job<Given, Input> | string,
    input: NoInfer<Given>,
    options?: FollowUpOptions<Given>,
  ): Promise<Enqueued>;
  /** Follow-up jobs, one for each input: all or none. */
  enqueueMany<Given, Input>(
    job: Job<Given, Input> | string,
    inputs: Iterable<NoInfer<Given>>,
    options?: FollowUpOptions<Given>,
  ): Promise<Enqueued[]>;
  /** Stores an event, as `warden.emit` does. It inherits this job's refs, and this job's secrets are masked in it. */
  emit(key: string, data?: unknown): Promise<Emitted>;
  /** A batch that a retry takes up where it stopped. The source must give the same items in the same order each time. */
  enqueueBatch: EnqueueBatch;
}
