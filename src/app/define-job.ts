import type { StandardSchemaV1 } from "@standard-schema/spec";
import type { Duration } from "../base/duration.js";
import { type Readers, readAll } from "../base/options.js";
import type { SecretPath } from "../base/secrets/paths.js";
import { declareVariables } from "../base/secrets/variables.js";
import type { RateOptions } from "../base/token-bucket.js";
import type { GivenRefs } from "../engine/enqueue/options.js";
import type { CollectOptions } from "../engine/job/collect.js";
import type { DebounceOptions } from "../engine/job/debounce.js";
import type { Handler, Job, OnDead, ResultOf } from "../engine/job/job.js";
import { jobFrom } from "../engine/job/job-definition.js";
import { jobOptionsWith, type OnStuck, policyFrom } from "../engine/job/job-policy.js";
import type { PerKeyOptions } from "../engine/job/per-key.js";
import type { RetryOptions, RetryPreset } from "../engine/job/retry-policy.js";
import type { CollectingJob, ResultOfEach, RunMany } from "../engine/job/run-many.js";
import type { BreakerOptions } from "../features/breaker/options.js";
import { featureJobOptions } from "./features.js";

// A new option is a line here and a line in a table: the engine's in `job-policy.ts`, or a feature's `jobOptions`.

/** `Given` is what `enqueue` takes, and `Input` what the schema makes of it for the handler. */
export interface JobOptions<Given, Input, Returned = unknown> {
  /** Names the job type everywhere. To change it, list the old one under `formerly`. */
  name: string;
  /** The names that this job type had. Jobs that are stored or still enqueued under them are taken over. */
  formerly?: string | readonly string[];
  /** Recorded on each attempt. Default 1. */
  version?: number;
  /** Any Standard Schema (zod, Valibot, ArkType). Checked at enqueue. Every attempt gets the same output. */
  input?: StandardSchemaV1<Given, Input>;
  /** Default `"default"`. */
  queue?: string;
  /** Higher runs first. Default 0. */
  priority?: number;
  /** How often and how soon a failed attempt is retried, or a preset's name. Default: 6 attempts within 2 h. */
  retry?: RetryOptions | RetryPreset;
  /** Overrides the built-in rules for an error; undefined leaves it to them. */
  classify?: (error: unknown) => "transient" | "permanent" | undefined;
  /** When an attempt counts as slow or stuck, and when it is aborted. */
  timeouts?: {
    /** An attempt that runs for this long is slow, and goes on. Default: none. */
    soft?: Duration;
    /** An attempt that makes no progress for this long is stuck. Default 5 min. */
    progress?: Duration;
    /** An attempt that runs for this long is aborted as a timeout. Default 1 h. */
    hard?: Duration;
  };
  /** What happens to a stuck job: alert and leave it running (default), retry it, or stop it for a person. */
  onStuck?: OnStuck;
  /** Runs each attempt in a child process, which can be killed at a timeout and cannot take the worker down. */
  isolation?: "process";
  /** With `isolation`: the most memory that the child may hold, such as `"512MB"`. */
  maxMemory?: string;
  /** The most jobs of this type that run at once, on all workers together. */
  concurrency?: number;
  /** A cap, a rate and an order for each customer or hot row. Keys take turns. */
  perKey?: PerKeyOptions<Input>;
  /** How fast jobs of this type may start, on all workers together. */
  rate?: RateOptions;
  /** Makes one run of many enqueues with the same key. The last input wins. */
  debounce?: DebounceOptions<Input>;
  /** A job that has not started this long after it was due never starts. It is a dead letter with the reason `expired`. */
  expireAfter?: Duration;
  /** Hands many inputs to one call of `runMany`, which counts as one under every cap and rate. */
  collect?: CollectOptions;
  /** Holds this job type after repeated outage or auth errors, until a probe succeeds. With `perKey`, it holds one key. */
  breaker?: BreakerOptions | boolean;
  /** The service that it calls, such as "openai". A 429 holds every job type that names the same one. */
  service?: string;
  /** Input fields to mask and seal, as dotted paths, on top of the names and shapes that always are. */
  secrets?: readonly NoInfer<SecretPath<unknown extends Given ? Input : Given | Input>>[];
  /** The environment variables that the handler needs, by name. `jobwarden doctor` checks that they are set. */
  env?: readonly string[];
  /** Who is affected: searchable, and shown in logs and alerts. */
  refs?: (input: Input) => GivenRefs;
  /** The part of the product that this job serves. Shown in alerts, like `owner` and `firstAction`. */
  feature?: string;
  /** Who looks after this job. Shown in alerts, which `alerts.routes` can route by it. */
  owner?: string;
  /** What the person who gets an alert should do first. Default: advice that fits the rule and the error. */
  firstAction?: string;
  /** The handler. It can be left out and attached elsewhere with `implement`. */
  run?: Handler<Input, Returned>;
  /** With `collect`, the handler in place of `run`. It returns nothing, or one result or `Error` for each input. */
  runMany?: RunMany<Input, Returned>;
  /**
   * Runs at least once when a job becomes a dead letter, also after a crash, and is retried like a job. For a job that is
   * held for review, it runs when that is dismissed.
   */
  onDead?: OnDead<Input>;
}

type Collecting = Required<Pick<JobOptions<unknown, unknown>, "collect">>;

const jobOptions = jobOptionsWith(featureJobOptions) satisfies Readers<JobOptions<unknown, unknown>>;

/** Defines a job type with `collect` and no schema: `enqueue` takes one of the inputs of `runMany`. */
export function defineJob<Input = unknown, Returned = unknown>(
  options: JobOptions<Input, Input, Returned> & Collecting & { input?: undefined },
): CollectingJob<Input, Input, ResultOfEach<Returned>>;
/** Defines a job type with `collect`. */
export function defineJob<Given = unknown, Input = Given, Returned = unknown>(
  options: JobOptions<Given, Input, Returned> & Collecting,
): CollectingJob<Given, Input, ResultOfEach<Returned>>;
/** Defines a job type with no schema: `enqueue` takes what `run` does. It does no I/O, and throws on a wrong option. */
export function defineJob<Input = unknown, Returned = unknown>(
  options: JobOptions<Input, Input, Returned> & { input?: undefined },
): Job<Input, Input, ResultOf<Returned>>;
/** Defines a job type. It does no I/O, and throws on a wrong option. */
export function defineJob<Given = unknown, Input = Given, Returned = unknown>(
  options: JobOptions<Given, Input, Returned>,
): Job<Given, Input, ResultOf<Returned>>;
export function defineJob<Given, Input>(options: JobOptions<Given, Input>): Job<Given, Input> {
  const what = typeof options?.name === "string" ? `Job "${options.name}"` : "defineJob";
  const given = readAll(options, what, jobOptions);
  // A payment that is stuck may have gone through.
  const policy = policyFrom(
    { ...given, onStuck: given.onStuck ?? (options.retry === "payment" ? "review" : null) },
    what,
  );
  declareVariables(policy.env);
  const { input: schema, classify, refs, perKey, run, runMany, onDead } = given;
  return jobFrom(
    {
      policy,
      schema,
      classify,
      refs,
      groupKey: perKey?.key,
      debounceKey: given.debounce?.key,
      run: run ?? runMany,
      onDead,
    },
    what,
  );
}
