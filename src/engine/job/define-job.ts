import type { StandardSchemaV1 } from "@standard-schema/spec";
import type { Duration } from "../../base/duration.js";
import { HOUR } from "../../base/duration.js";
import { UsageError } from "../../base/errors.js";
import { parseMemoryCap } from "../../base/memory.js";
import {
  checkFunction,
  optional,
  readChoice,
  readDurationAtLeast,
  readInteger,
  readList,
  readName,
  readOptions,
  readText,
} from "../../base/options.js";
import type { SecretPath } from "../../base/secrets/paths.js";
import { scrub } from "../../base/secrets/scrub.js";
import { declareVariables } from "../../base/secrets/variables.js";
import { type RateOptions, readRate } from "../../base/token-bucket.js";
import { type BreakerOptions, readBreaker } from "../../features/breaker/options.js";
import type { GivenRefs } from "../enqueue/options.js";
import { requireRoomForSuffix, unlessOnDead } from "../settle/on-dead.js";
import { unlessBuiltIn } from "./internal-names.js";
import type { Handler, Job, OnDead } from "./job.js";
import type { JobPolicy, OnStuck, Timeouts } from "./job-policy.js";
import { readCap, readPriority } from "./queue-policy.js";
import { type RetryOptions, type RetryPreset, resolveRetry } from "./retry-policy.js";

/** `Given` is what `enqueue` takes, and `Input` what the schema makes of it for the handler. */
export interface JobOptions<Given, Input> {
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
  /** A cap for each tenant or hot row. */
  perKey?: {
    /** Works out a job's key, at enqueue. */
    key: (input: Input) => string | number | bigint;
    /** The most jobs with one key that run at once. Default 1. */
    concurrency?: number;
  };
  /** How fast jobs of this type may start, on all workers together. */
  rate?: RateOptions;
  /** Holds this job type after repeated outage or auth errors, until a probe succeeds. */
  breaker?: BreakerOptions | boolean;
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
  run?: Handler<Input>;
  /**
   * Runs at least once when a job becomes a dead letter, also after a crash, and is retried like a job. For a job that is
   * held for review, it runs when that is dismissed.
   */
  onDead?: OnDead<Input>;
}

export interface JobDefinition {
  readonly policy: JobPolicy;
  readonly schema?: StandardSchemaV1;
  readonly classify?: JobOptions<unknown, unknown>["classify"];
  readonly refs?: (input: unknown) => GivenRefs;
  readonly groupKey?: (input: unknown) => unknown;
  run?: Handler<unknown>;
  onDead?: OnDead<unknown>;
}

// A registered symbol, because a config file can load a second copy of this package.
const DEFINITION = Symbol.for("jobwarden.job");

const optionNames = [
  "name",
  "formerly",
  "version",
  "input",
  "queue",
  "priority",
  "retry",
  "classify",
  "timeouts",
  "onStuck",
  "isolation",
  "maxMemory",
  "concurrency",
  "perKey",
  "rate",
  "breaker",
  "secrets",
  "env",
  "refs",
  "feature",
  "owner",
  "firstAction",
  "run",
  "onDead",
] as const;

/** Defines a job type with no schema: `enqueue` takes what `run` does. It does no I/O, and throws on a wrong option. */
export function defineJob<Input = unknown>(options: JobOptions<Input, Input> & { input?: undefined }): Job<Input>;
/** Defines a job type. It does no I/O, and throws on a wrong option. */
export function defineJob<Given = unknown, Input = Given>(options: JobOptions<Given, Input>): Job<Given, Input>;
export function defineJob<Given, Input>(options: JobOptions<Given, Input>): Job<Given, Input> {
  const what = typeof options?.name === "string" ? `Job "${options.name}"` : "defineJob";
  const given = readOptions(options, what, optionNames);
  for (const name of ["classify", "refs"] as const) {
    if (given[name] !== undefined) checkFunction(given[name], `${what}: ${name}`);
  }
  if (given.run !== undefined) checkFunction(given.run, `${what}: run`);
  const policy = readPolicy(given, what);
  declareVariables(policy.env);
  if (options.input !== undefined && typeof options.input?.["~standard"]?.validate !== "function") {
    throw new UsageError(`${what}: input must be a Standard Schema, such as z.object({ … }) from zod 3.24 or later.`);
  }
  const { input: schema, classify, refs, perKey, run } = options as unknown as JobOptions<unknown, unknown>;
  const definition: JobDefinition = { policy, schema, classify, refs, groupKey: perKey?.key, run };
  const readOnDead = (onDead: unknown) => {
    if (onDead === undefined) return definition.onDead;
    checkFunction(onDead, `${what}: onDead`);
    for (const name of [policy.name, ...(policy.formerly ?? [])]) requireRoomForSuffix(name, what);
    return onDead as OnDead<unknown>;
  };
  definition.onDead = readOnDead(given.onDead);
  const job: Job<Given, Input> = {
    name: policy.name,
    implement(handler, hooks) {
      checkFunction(handler, `${what}: the argument of implement`);
      definition.onDead = readOnDead(readOptions(hooks, `${what}: implement`, ["onDead"]).onDead);
      definition.run = handler as Handler<unknown>;
      return job;
    },
  };
  return Object.defineProperty(job, DEFINITION, { value: definition });
}

export function definitionOf(job: unknown, what: string): JobDefinition {
  const definition = (job as { [DEFINITION]?: JobDefinition } | null | undefined)?.[DEFINITION];
  if (!definition) throw new UsageError(`${what} must be a job made by defineJob. Check how it is imported.`);
  return definition;
}

/** Two job types cannot both have the jobs of one name. */
export function checkFormerNames(jobs: ReadonlyMap<string, JobDefinition>): void {
  const owners = new Map([...jobs.keys()].map((name) => [name, name]));
  for (const { policy } of jobs.values()) {
    for (const former of policy.formerly ?? []) {
      const other = owners.get(former);
      if (other !== undefined) {
        throw new UsageError(
          `Job "${policy.name}": formerly holds "${former}", which is also a name of the job "${other}". Remove one of them.`,
        );
      }
      owners.set(former, policy.name);
    }
  }
}

function readPolicy(given: Partial<Record<(typeof optionNames)[number], unknown>>, what: string): JobPolicy {
  const text = (name: "feature" | "owner" | "firstAction", maxLength: number) =>
    optional(given[name], (value) => readText(value, `${what}: ${name}`, maxLength));
  const onStuck = given.onStuck ?? (given.retry === "payment" ? "review" : "alert");
  if (given.maxMemory !== undefined && given.isolation === undefined) {
    throw new UsageError(`${what}: maxMemory can only cap a process of the job's own. Add isolation: "process".`);
  }
  const name = readJobName(given.name, `${what}: name`);
  const formerNames = typeof given.formerly === "string" ? [given.formerly] : given.formerly;
  const formerly = [...new Set(readList(formerNames, `${what}: formerly`, readJobName))];
  if (formerly.includes(name)) throw new UsageError(`${what}: formerly holds the job's present name. Remove it there.`);
  return {
    name,
    ...(formerly.length > 0 && { formerly }),
    version: readInteger(given.version ?? 1, `${what}: version`, 0, 2 ** 31 - 1),
    queue: unlessBuiltIn(readName(given.queue ?? "default", `${what}: queue`), `${what}: queue`),
    priority: readPriority(given.priority ?? 0, `${what}: priority`),
    retry: resolveRetry(given.retry, `${what}: retry`),
    timeouts: readTimeouts(given.timeouts, `${what}: timeouts`),
    onStuck: readChoice(onStuck, `${what}: onStuck`, ["alert", "retry", "review"]),
    isolation: optional(given.isolation, (value) => readChoice(value, `${what}: isolation`, ["process"] as const)),
    maxMemoryBytes: optional(given.maxMemory, (value) => parseMemoryCap(value, `${what}: maxMemory`)),
    concurrency: optional(given.concurrency, (value) => readCap(value, `${what}: concurrency`)),
    perKey: optional(given.perKey, (value) => readPerKey(value, `${what}: perKey`)),
    rate: optional(given.rate, (value) => readRate(value, `${what}: rate`)),
    breaker: readBreaker(given.breaker, `${what}: breaker`),
    secrets: readList(given.secrets, `${what}: secrets`, readSecretPath),
    env: [...new Set(readList(given.env, `${what}: env`, readVariableName))],
    inputNeedsCode: given.input !== undefined || given.refs !== undefined || given.perKey !== undefined,
    hasRefs: given.refs !== undefined,
    feature: text("feature", 200),
    owner: text("owner", 200),
    firstAction: text("firstAction", 1000),
  };
}

function readJobName(value: unknown, what: string): string {
  return unlessOnDead(unlessBuiltIn(readName(value, what), what), what);
}

function readSecretPath(value: unknown, what: string): string {
  const path = readText(value, what, 256);
  if (!path.split(".").includes("")) return path;
  throw new UsageError(`${what} has an empty part, so it would mask nothing. Write it like "smtp.login".`);
}

/** The message never repeats the text: a value given in place of its name is often a secret. */
function readVariableName(value: unknown, what: string): string {
  if (typeof value === "string" && /^[A-Za-z_]\w{0,127}$/.test(value) && scrub(value) === value) return value;
  throw new UsageError(`${what} must be the name of a variable, such as "SMTP_URL", and not its value.`);
}

function readPerKey(value: unknown, what: string): number {
  const given = readOptions(value, what, ["key", "concurrency"]);
  checkFunction(given.key, `${what}.key`);
  return readCap(given.concurrency ?? 1, `${what}.concurrency`);
}

function readTimeouts(value: unknown, what: string): Timeouts {
  const given = readOptions(value, what, ["soft", "progress", "hard"]);
  const read = (name: keyof typeof given) =>
    optional(given[name], (ms) => readDurationAtLeast(ms, `${what}.${name}`, 1));
  const timeouts = { softMs: read("soft"), progressMs: read("progress") ?? 300_000, hardMs: read("hard") ?? HOUR };
  for (const name of ["soft", "progress"] as const) {
    if ((read(name) ?? 0) > timeouts.hardMs) {
      throw new UsageError(
        `${what}.${name} is longer than the hard timeout (1 h unless set), so it could never be reached. Raise timeouts.hard.`,
      );
    }
  }
  return timeouts;
}
