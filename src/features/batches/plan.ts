import { UsageError } from "../../base/errors.js";
import {
  checkFunction,
  optional,
  readChoice,
  readDurationAtLeast,
  readInteger,
  readOptions,
  readRecord,
} from "../../base/options.js";
import { isThenable } from "../../base/promises.js";
import { prepareJobs, readRefs } from "../../engine/enqueue/prepare-job.js";
import type { JobDefinition } from "../../engine/job/job-definition.js";
import { type NewJob, type Refs, withTrace } from "../../engine/job/new-job.js";
import { readPriority } from "../../engine/job/queue-policy.js";
import type { Settings } from "../../engine/settings.js";
import { type EnqueuedBatch, type FollowUpTime, followUpTimes } from "./policy.js";

const optionNames = ["chunkSize", "map", "followUp", "priority", "refs", "stallTimeout"] as const;

/** A call of `enqueueBatch`, checked before anything is read or stored. */
export interface BatchPlan {
  name: string;
  queue: string;
  source: Iterable<unknown> | AsyncIterable<unknown>;
  chunkSize: number;
  stallTimeoutMs: number;
  /** The silence after which its producer is in doubt. */
  timeoutMs: number;
  refs: Refs | null;
  followUp: NewJob | null;
  followUpWhen: FollowUpTime;
  chunkJob(items: unknown[], index: number): Promise<NewJob>;
}

interface BatchOrigin {
  settings: Settings;
  find(job: unknown): JobDefinition | Promise<JobDefinition>;
  inherited: Refs | null;
}

export async function planBatch(origin: BatchOrigin, job: unknown, source: unknown, options: unknown) {
  const { settings, find, inherited } = origin;
  if ("then" in readRecord(options, "enqueueBatch")) {
    throw new UsageError('enqueueBatch: there is no option "then". Name the job that runs afterwards with followUp.');
  }
  const given = readOptions(options, "enqueueBatch", optionNames);
  if (given.map !== undefined) checkFunction(given.map, "map");
  const map = (given.map ?? ((items: unknown[]) => items)) as (items: unknown[], index: number) => unknown;
  const refs = readRefs(given.refs, "refs");
  const priority = optional(given.priority, (value) => readPriority(value, "priority")) ?? undefined;
  const prepare = async (definition: JobDefinition, input: unknown, own: object) =>
    (
      await prepareJobs(definition, [input], { refs: refs ?? undefined, ...own }, settings.keyring, inherited)
    )[0] as NewJob;

  const definition = await find(job);
  const next = optional(given.followUp, (value) => readOptions(value, "followUp", ["job", "input", "when"]));
  if (next && next.job === undefined) throw new UsageError("followUp names no job. Write followUp: { job, input }.");
  return {
    name: definition.policy.name,
    queue: definition.policy.queue,
    source: readSource(source),
    chunkSize: readInteger(given.chunkSize ?? 100, "chunkSize", 1, 1_000_000),
    stallTimeoutMs: readDurationAtLeast(given.stallTimeout ?? "15m", "stallTimeout", 1),
    timeoutMs: Math.ceil(2 * settings.workerTimeoutMs),
    refs: inherited ? { ...inherited, ...refs } : refs,
    followUp: next && (await prepare(await find(next.job), next.input, {})),
    followUpWhen: readChoice(next?.when ?? "settled", "followUp.when", followUpTimes),
    chunkJob: async (items, index) => prepare(definition, await map(items, index), { priority }),
  } satisfies BatchPlan;
}

/** With tracing, one span stands for the whole batch, and its chunks and its follow-up link to it. */
export function sendBatch(
  { tracing }: Settings,
  plan: BatchPlan,
  produce: (plan: BatchPlan) => Promise<EnqueuedBatch>,
  secretValues?: readonly string[],
): Promise<EnqueuedBatch> {
  const produceTraced = (trace: string | undefined) =>
    produce({
      ...plan,
      followUp: plan.followUp && withTrace(plan.followUp, trace),
      chunkJob: async (items, index) => withTrace(await plan.chunkJob(items, index), trace),
    });
  return tracing ? tracing.send(plan, produceTraced, secretValues) : produce(plan);
}

function readSource(source: unknown): BatchPlan["source"] {
  if (typeof source === "object" && source !== null && (Symbol.iterator in source || Symbol.asyncIterator in source)) {
    return source as BatchPlan["source"];
  }
  const hint = typeof source === "function" ? " Call the function." : isThenable(source) ? " Await it." : "";
  throw new UsageError(`The source of a batch must be an array, an iterable or an async iterable.${hint}`);
}
