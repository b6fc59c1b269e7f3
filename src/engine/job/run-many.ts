import type { Job, JobContext, OnDead, Verdict } from "./job.js";
import type { Meta } from "./meta.js";

/** A job type with `collect`, made by `defineJob`. */
export interface CollectingJob<Given = unknown, Input = Given, Result = unknown> extends Job<Given, Input, Result> {
  /** Attaches `runMany` to this job and returns the job, so that a web process need not import handler code. */
  implement<Returned = unknown>(
    runMany: RunMany<Input, Returned>,
    hooks?: {
      /** Runs at least once each time that a job becomes a dead letter, with that job's input. */
      onDead?: OnDead<Input>;
    },
  ): CollectingJob<Given, Input, ResultOfEach<Returned>>;
  /** Only lets it stand wherever a job can. */
  implement(run: never): never;
}

/** The handler of a job type with `collect`. It returns nothing, or one result or `Error` for each input. */
export type RunMany<Input, Returned = unknown> = (inputs: Input[], ctx: RunManyContext) => Returned;

/** The result of one job, when `runMany` returns this. */
export type ResultOfEach<Returned> = ResultInList<Exclude<Awaited<Returned>, Verdict>>;

type ResultInList<List> = unknown extends List
  ? unknown
  : List extends readonly (infer Item)[]
    ? Exclude<Fulfilled<Awaited<Item>>, Verdict | Error>
    : undefined;

type Fulfilled<Item> =
  Item extends PromiseFulfilledResult<infer Value> ? Value : Item extends PromiseRejectedResult ? never : Item;

/** No argument fits, so the compiler quotes the reason. */
type Refused<Reason> = (reason: Reason, ...rest: unknown[]) => never;
type Durable = Refused<"runMany has no steps, waits or checkpoints: a retry puts its jobs into other calls">;
type FollowUp = Refused<"runMany has no follow-ups, which belong to one job: use the warden">;

/** The second argument of `runMany`. Its members can be destructured, and its lists are in the order of the inputs. */
export interface RunManyContext extends Pick<JobContext, "log" | "now" | "heartbeat" | "throttle"> {
  /** The jobs' ids. */
  readonly ids: readonly string[];
  /** The number of each job's attempt, from 1. */
  readonly attempts: readonly number[];
  /** Each job's meta. */
  readonly metas: readonly Meta[];
  /** The fields of their meta in which all of the jobs agree. */
  readonly meta: Meta;
  /** Each job's key, which is the same in whatever call the job is. */
  readonly idempotencyKeys: readonly string[];
  /** Aborted on a timeout or a shutdown, and once all of the jobs are cancelled or restarted. */
  readonly signal: AbortSignal;
  /** Return it in an input's place in the list, or in place of the list for all of them. */
  dismiss: JobContext["dismiss"];
  /** Return it in an input's place in the list, or in place of the list for all of them. */
  snooze: JobContext["snooze"];
  /** Refused. */
  step: Durable;
  /** Refused. */
  transaction: Durable;
  /** Refused. */
  sleep: Durable;
  /** Refused. */
  waitFor: Durable;
  /** Refused. */
  call: Durable;
  /** Refused. */
  callMany: Durable;
  /** Refused. */
  progress: Durable;
  /** Refused. */
  enqueue: FollowUp;
  /** Refused. */
  enqueueMany: FollowUp;
  /** Refused. */
  enqueueBatch: FollowUp;
  /** Refused. */
  emit: FollowUp;
}
