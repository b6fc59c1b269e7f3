import { MINUTE } from "../../base/duration.js";
import { InvalidInputError, UsageError } from "../../base/errors.js";
import {
  asGiven,
  callback,
  choice,
  orElse,
  orNull,
  type Readers,
  readAll,
  readDurationAtLeast,
  readInteger,
  readRecord,
} from "../../base/options.js";
import { counted } from "../../base/phrases.js";
import { isThenable } from "../../base/promises.js";
import type { QueueAdmission } from "../../engine/enqueue/backpressure/options.js";
import { isSource, type Source } from "../../engine/enqueue/options.js";
import { prepareJobs, readRefs } from "../../engine/enqueue/prepare-job.js";
import { type Producer, sendTraced } from "../../engine/enqueue/producer.js";
import type { BatchOptions, EnqueuedBatch } from "../../engine/job/batch-types.js";
import { refuseDebounced } from "../../engine/job/debounce.js";
import type { JobDefinition } from "../../engine/job/job-definition.js";
import { readExpireAfter } from "../../engine/job/job-policy.js";
import { type NewJob, type Refs, withTrace } from "../../engine/job/new-job.js";
import { readPriority } from "../../engine/job/queue-policy.js";
import { type FollowUpTime, followUpTimes } from "./policy.js";

export const DEFAULT_CHUNK_SIZE = 100;
export const DEFAULT_STALL_TIMEOUT_MS = 15 * MINUTE;

type MapItems = (items: unknown[], index: number) => unknown;

const followUpReaders = {
  job(value) {
    if (value === undefined) throw new UsageError("followUp names no job. Write followUp: { job, input }.");
    return value;
  },
  input: asGiven,
  when: orElse("settled", choice(followUpTimes)),
} satisfies Readers<NonNullable<BatchOptions["followUp"]>>;

/** The messages name each option alone, as those of `enqueue` do. */
const readers = {
  chunkSize: (value) => readInteger(value ?? DEFAULT_CHUNK_SIZE, "chunkSize", 1, 1_000_000),
  map: (value) => callback<MapItems>()(value, "map"),
  followUp: orNull((value) => readAll(value, "followUp", followUpReaders, ".")),
  priority: orNull((value) => readPriority(value, "priority")),
  expireAfter: orNull((value) => readExpireAfter(value, "expireAfter")),
  refs: (value) => readRefs(value, "refs"),
  stallTimeout: (value) => readDurationAtLeast(value ?? DEFAULT_STALL_TIMEOUT_MS, "stallTimeout", 1),
} satisfies Readers<BatchOptions & { map: MapItems }>;

/** A call of `enqueueBatch`, checked before anything is read or stored. */
export interface BatchPlan {
  name: string;
  formerly: readonly string[];
  secretPaths: readonly string[];
  queue: string;
  source: Source<unknown>;
  chunkSize: number;
  stallTimeoutMs: number;
  /** The silence after which its producer is in doubt. */
  timeoutMs: number;
  refs: Refs | null;
  /** Without those that it inherits. */
  ownRefs: Refs | null;
  followUp: NewJob | null;
  followUpWhen: FollowUpTime;
  chunkJob(items: unknown[], index: number): Promise<NewJob>;
}

export async function planBatch(
  producer: Producer,
  job: unknown,
  source: unknown,
  options: unknown,
): Promise<BatchPlan> {
  const { settings, inheritedRefs } = producer;
  if ("then" in readRecord(options, "enqueueBatch")) {
    throw new UsageError('enqueueBatch: there is no option "then". Name the job that runs afterwards with followUp.');
  }
  const { chunkSize, map, followUp, priority, expireAfter, refs, stallTimeout } = readAll(
    options,
    "enqueueBatch",
    readers,
  );
  const ofChunks = { priority: priority ?? undefined, expireAfter: expireAfter ?? undefined };
  async function find(given: unknown): Promise<JobDefinition> {
    const found = await producer.findJob(given);
    refuseDebounced(found.policy, "enqueueBatch", "each chunk and the follow-up need a job of their own");
    return found;
  }

  async function prepare(definition: JobDefinition, input: unknown, overrides?: typeof ofChunks): Promise<NewJob> {
    const own = { refs: refs ?? undefined, ...overrides };
    return (await prepareJobs(definition, [input], own, settings.keyring, inheritedRefs))[0] as NewJob;
  }

  const definition = await find(job);
  return {
    name: definition.policy.name,
    formerly: definition.policy.formerly ?? [],
    secretPaths: definition.policy.secrets,
    queue: definition.policy.queue,
    source: readSource(source),
    chunkSize,
    stallTimeoutMs: stallTimeout,
    timeoutMs: Math.ceil(2 * settings.workerTimeoutMs),
    refs: inheritedRefs ? { ...inheritedRefs, ...refs } : refs,
    ownRefs: refs,
    followUp: followUp && (await prepare(await find(followUp.job), followUp.input)),
    followUpWhen: followUp?.when ?? "settled",
    async chunkJob(items, index) {
      try {
        return await prepare(definition, map ? await map(items, index) : items, ofChunks);
      } catch (error) {
        // The message counts from the chunk's start.
        if (error instanceof InvalidInputError && index > 0) {
          error.message += ` This chunk follows the source's first ${counted(index * chunkSize, "item")}.`;
        }
        throw error;
      }
    },
  };
}

/** With tracing, one span stands for the whole batch, and its chunks and its follow-up link to it. */
export async function sendBatch(
  producer: Producer,
  plan: BatchPlan,
  produce: (plan: BatchPlan, admission: QueueAdmission | null) => Promise<EnqueuedBatch>,
): Promise<EnqueuedBatch> {
  const admission = await producer.admissionOf(plan.queue);
  return sendTraced(producer, plan, (trace) => {
    if (trace === undefined) return produce(plan, admission);
    const followUp = plan.followUp && withTrace(plan.followUp, trace);
    const chunkJob: BatchPlan["chunkJob"] = async (items, index) => withTrace(await plan.chunkJob(items, index), trace);
    return produce({ ...plan, followUp, chunkJob }, admission);
  });
}

function readSource(source: unknown): Source<unknown> {
  if (isSource(source)) return source;
  const hint = typeof source === "function" ? " Call the function." : isThenable(source) ? " Await it." : "";
  throw new UsageError(`The source of a batch must be an array, an iterable or an async iterable.${hint}`);
}
