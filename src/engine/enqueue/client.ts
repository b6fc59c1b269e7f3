import { UsageError } from "../../base/errors.js";
import { abandon, andThen, isThenable } from "../../base/promises.js";
import type { Database } from "../../db/store.js";
import { readEnvironment, refuseOtherEnvironment } from "../environment.js";
import type { BatchView, EnqueueBatch, ListBatchesOptions } from "../job/batch-types.js";
import { readWorkersPolicies } from "../job/definitions.js";
import { configuredJob, findJob, jobAmong, underPresentName, withPublished } from "../job/find-job.js";
import type { Job } from "../job/job.js";
import type { JobDefinition } from "../job/job-definition.js";
import { captureMeta, joinTrace } from "../job/meta.js";
import { type Enqueued, type EnqueuedStream, type NewJob, withTrace } from "../job/new-job.js";
import type { Settings } from "../settings.js";
import type { EnqueueStore } from "../store.js";
import { inputAsGiven, optionsAsGiven } from "./as-given.js";
import { Refused } from "./backpressure/admission.js";
import {
  configuredAdmission,
  limitJobs,
  publishedAdmission,
  readAdmissions,
  untilAdmitted,
} from "./backpressure/limits.js";
import type { QueueAdmission } from "./backpressure/options.js";
import type { EnqueueOptions, Source, StreamEnqueueOptions, SyncEnqueueOptions } from "./options.js";
import { requireOwnEnvironment } from "./own-environment.js";
import { prepareJobSync, prepareJobs } from "./prepare-job.js";
import { type Producer, sendTraced } from "./producer.js";
import { addJobs } from "./queries.js";
import { streamJobs } from "./stream.js";

type Send = EnqueueStore["enqueue"];

const REFUSED = "Nothing was enqueued.";

export interface Client {
  /** Stores one job, and resolves once it is committed. With the database down it fails within 10 s. */
  enqueue<Given, Input>(
    job: Job<Given, Input> | string,
    input: NoInfer<Given>,
    options?: EnqueueOptions<Given>,
  ): Promise<Enqueued>;
  enqueue(job: Job | string): Promise<Enqueued>;
  /** Stores all the jobs or none. The answers are in the order of the inputs. */
  enqueueMany<Given, Input>(
    job: Job<Given, Input> | string,
    inputs: Iterable<NoInfer<Given>>,
    options?: EnqueueOptions<Given>,
  ): Promise<Enqueued[]>;
  /** SQLite: stores one job inside your open transaction, which commits or undoes it. Call `migrate` at start-up. */
  enqueueSync<Given, Input>(
    job: Job<Given, Input> | string,
    input: NoInfer<Given>,
    options: SyncEnqueueOptions<Given>,
  ): Enqueued;
  /** Stores a job for each input of a source, all or none, in bounded memory. The source may be as slow as it likes. */
  enqueueStream<Given, Input>(
    job: Job<Given, Input> | string,
    source: Source<NoInfer<Given>>,
    options?: StreamEnqueueOptions<Given>,
  ): Promise<EnqueuedStream>;
  /** Streams a source into chunk jobs, and resolves once the last is stored. It waits while their queue is full. */
  enqueueBatch: EnqueueBatch;
  /** A batch's progress, or null if there is no such batch. */
  getBatch(id: string): Promise<BatchView | null>;
  /** Batches with their progress, newest first. */
  listBatches(filter?: ListBatchesOptions): Promise<BatchView[]>;
  /** How many batches there are. Counting stops at `limit`, which is 100,000 by default. */
  countBatches(filter?: Omit<ListBatchesOptions, "after">): Promise<number>;
}

/** The calls that a feature supplies. */
export type BatchCall = "enqueueBatch" | "getBatch" | "listBatches" | "countBatches";

export function readInputs(inputs: unknown): Iterable<unknown> {
  if (typeof inputs === "object" && inputs !== null && Symbol.iterator in inputs) return inputs as Iterable<unknown>;
  throw new UsageError("enqueueMany takes an array of inputs. For one input, use enqueue.");
}

function callAsGiven(inputs: unknown, options: unknown): { inputs: unknown; options: unknown } {
  return { inputs: Array.from(readInputs(inputs), inputAsGiven), options: optionsAsGiven(options) };
}

/** The options have not been checked yet. */
function givesKey(options: unknown): boolean {
  return (options as { key?: unknown } | null | undefined)?.key !== undefined;
}

/** The application as a producer. Each call takes it through `asCalled`. */
export function producerFor(db: Database, settings: Settings): Producer {
  return {
    settings,
    inheritedRefs: null,
    storedMeta: "",
    secretValues: [],
    findJob: (job, options) =>
      andThen(findJob(job, db, settings, givesKey(options)), (found) =>
        andThen(requireOwnEnvironment(db, settings, REFUSED), () => found),
      ),
    admissionOf: (queue) => configuredAdmission(settings, queue) ?? publishedAdmission(db, queue),
  };
}

/** The producer of one call. It reads the config's `meta`, so it must come before the call's first `await`. */
export function asCalled(producer: Producer, settings: Settings): Producer {
  return settings.meta ? { ...producer, storedMeta: captureMeta(settings) } : producer;
}

export function createClient(store: Database & EnqueueStore, settings: Settings): Omit<Client, BatchCall> {
  const application = producerFor(store, settings);

  function enqueueMany(job: unknown, inputs: unknown, options?: { tx?: unknown }): Promise<Enqueued[]> {
    return options?.tx === undefined ? prepareAndSend(job, inputs, options) : enqueueIn(job, inputs, options);
  }

  async function enqueueIn(job: unknown, inputs: unknown, options: { tx?: unknown }): Promise<Enqueued[]> {
    const producer = asCalled(application, settings);
    const call = callAsGiven(inputs, options);
    return store.enqueueIn(options.tx, (send) => prepareAndSend(job, call.inputs, call.options, { producer, send }));
  }

  async function prepareAndSend(
    job: unknown,
    inputs: unknown,
    options: unknown,
    inTx?: { producer: Producer; send: Send },
  ): Promise<Enqueued[]> {
    const producer = inTx?.producer ?? asCalled(application, settings);
    const found = producer.findJob(job, options);
    // Reading the inputs can throw, and nobody would then await this.
    if (isThenable(found)) abandon(found);
    // Most calls have read all before their first await, and are spared the copies. Any schema may be asynchronous.
    const call = !inTx && (isThenable(found) || found.schema) ? callAsGiven(inputs, options) : { inputs, options };
    const definition = isThenable(found) ? await found : found;
    const prepared = await prepareJobs(definition, readInputs(call.inputs), call.options, settings.keyring);
    return prepared.length === 0 ? [] : await sendPrepared(producer, definition.policy.queue, prepared, inTx?.send);
  }

  async function sendPrepared(producer: Producer, queue: string, prepared: NewJob[], inTx?: Send): Promise<Enqueued[]> {
    const pending = producer.admissionOf(queue);
    const admission = isThenable(pending) ? await pending : pending;
    const jobs = limitJobs(prepared, admission);
    if (!settings.tracing && producer.storedMeta === "") return sendJobs(jobs, admission, inTx);
    return sendTraced(producer, jobs[0] as NewJob, (trace) => {
      const traced = jobs.map((job) => withTrace(job, trace));
      return sendJobs(traced, admission, inTx);
    });
  }

  function sendJobs(jobs: NewJob[], admission: QueueAdmission | null, inTx?: Send): Promise<Enqueued[]> {
    const send = () => (inTx ? inTx(jobs) : store.enqueue(jobs));
    // A transaction that waited would keep its connection, and the queue's lock, from everybody else.
    return admission ? untilAdmitted(store, !inTx, send) : send();
  }

  async function enqueue(job: unknown, input?: unknown, options?: { tx?: unknown }): Promise<Enqueued> {
    return (await enqueueMany(job, [input], options))[0] as Enqueued;
  }

  return {
    enqueue,
    enqueueMany,
    enqueueSync: (job, input, options) => enqueueSync(store, settings, job, input, options),
    async enqueueStream(job, source, options) {
      const producer = asCalled(application, settings);
      const send = (queue: string, jobs: NewJob[]) => sendPrepared(producer, queue, jobs);
      return streamJobs({ ...producer, store, sendPrepared: send }, job, source, options);
    },
  };
}

/** Whatever the config does not say is read through the caller's transaction too: our own connection is asynchronous. */
function enqueueSync(
  store: EnqueueStore,
  settings: Settings,
  job: unknown,
  input: unknown,
  options?: { tx?: unknown },
): Enqueued {
  const run = store.joinSync(options?.tx);
  function find(): JobDefinition {
    if (typeof job === "string" && settings.jobs.size === 0) return jobAmong(run(readWorkersPolicies()), job, settings);
    const own = configuredJob(job, settings);
    if (!own.run) return withPublished(own, run(readWorkersPolicies()).get(own.policy.name) ?? null, settings);
    return givesKey(options) || own.policy.debounce ? underPresentName(own, run(readWorkersPolicies())) : own;
  }

  const meta = captureMeta(settings);
  const definition = find();
  if (settings.namesEnvironment) refuseOtherEnvironment(REFUSED, run(readEnvironment()), settings);
  const prepared = prepareJobSync(definition, input, options, settings.keyring);
  const { queue } = prepared;
  const admission = configuredAdmission(settings, queue) ?? run(readAdmissions()).get(queue) ?? null;

  function send(trace?: string): Enqueued[] {
    try {
      return run(addJobs("sqlite", limitJobs([withTrace(prepared, joinTrace(trace, meta))], admission)));
    } catch (error) {
      if (!(error instanceof Refused)) throw error;
      // Our own connection writes this once the caller's transaction has ended, whichever way.
      void store.noteRefusal(error.overflow);
      throw error.toError(0);
    }
  }

  return (settings.tracing ? settings.tracing.sendSync(prepared, send) : send())[0] as Enqueued;
}
