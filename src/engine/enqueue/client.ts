import { UsageError } from "../../base/errors.js";
import { readAfter, toId } from "../../base/ids.js";
import { optional, readChoice, readInteger, readName, readOptions } from "../../base/options.js";
import { isThenable } from "../../base/promises.js";
import type { Database } from "../../db/store.js";
import { produceBatch } from "../../features/batches/api.js";
import { planBatch, sendBatch } from "../../features/batches/plan.js";
import { type BatchView, batchStates, type ListBatchesOptions } from "../../features/batches/policy.js";
import { readBatch, readBatches } from "../../features/batches/queries.js";
import { readWorkersPolicies } from "../job/definitions.js";
import { configuredJob, findJob, jobAmong, withPublished } from "../job/find-job.js";
import type { Job } from "../job/job.js";
import type { JobDefinition } from "../job/job-definition.js";
import { type Enqueued, type EnqueuedStream, type NewJob, withTrace } from "../job/new-job.js";
import type { Settings } from "../settings.js";
import type { EnqueueStore } from "../store.js";
import type { Tracing } from "../telemetry/tracing.js";
import { Refused } from "./backpressure/admission.js";
import { admissionFor, configuredAdmission, limitJobs, readAdmissions } from "./backpressure/limits.js";
import type { QueueAdmission } from "./backpressure/options.js";
import { untilAdmitted } from "./backpressure/wait.js";
import type { EnqueueBatch, EnqueueOptions, Source, StreamEnqueueOptions, SyncEnqueueOptions } from "./options.js";
import { prepareJobSync, prepareJobs } from "./prepare-job.js";
import { addJobs, insertFor } from "./queries.js";
import { streamJobs } from "./stream.js";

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
}

type Send = EnqueueStore["enqueue"];

export function readInputs(inputs: unknown): Iterable<unknown> {
  if (typeof inputs === "object" && inputs !== null && Symbol.iterator in inputs) return inputs as Iterable<unknown>;
  throw new UsageError("enqueueMany takes an array of inputs. For one input, use enqueue.");
}

export function createClient(store: Database & EnqueueStore, settings: Settings): Client {
  const find = (job: unknown) => findJob(job, store, settings);
  const admissionOf = (queue: string) => admissionFor(store, settings, queue);

  function enqueueMany(job: unknown, inputs: unknown, options?: { tx?: unknown }): Promise<Enqueued[]> {
    return options?.tx === undefined ? prepareAndSend(job, inputs, options) : enqueueIn(job, inputs, options);
  }

  async function enqueueIn(job: unknown, inputs: unknown, options: { tx?: unknown }): Promise<Enqueued[]> {
    return store.enqueueIn(options.tx, (inTx) => prepareAndSend(job, inputs, options, inTx));
  }

  async function prepareAndSend(job: unknown, inputs: unknown, options: unknown, inTx?: Send): Promise<Enqueued[]> {
    const found = find(job);
    const definition = isThenable(found) ? await found : found;
    const prepared = await prepareJobs(definition, readInputs(inputs), options, settings.keyring);
    return prepared.length === 0 ? [] : await sendPrepared(definition.policy.queue, prepared, inTx);
  }

  async function sendPrepared(queue: string, prepared: NewJob[], inTx?: Send): Promise<Enqueued[]> {
    const pending = admissionOf(queue);
    const admission = isThenable(pending) ? await pending : pending;
    const jobs = limitJobs(prepared, admission);
    const { tracing } = settings;
    return tracing ? sendTraced(tracing, jobs, admission, inTx) : sendJobs(jobs, admission, inTx);
  }

  function sendTraced(
    tracing: Tracing,
    jobs: NewJob[],
    admission: QueueAdmission | null,
    inTx?: Send,
  ): Promise<Enqueued[]> {
    return tracing.send(jobs[0] as NewJob, (trace) => {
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

  async function enqueueStream(job: unknown, source: unknown, options?: object): Promise<EnqueuedStream> {
    return streamJobs({ store, settings, admissionOf, sendPrepared }, await find(job), source, options);
  }

  async function enqueueBatch(job: unknown, source: unknown, options?: object) {
    const plan = await planBatch({ settings, find, inherited: null }, job, source, options);
    const admission = await admissionOf(plan.queue);
    return sendBatch(settings, plan, (traced) => produceBatch(store, settings.logger, traced, admission));
  }

  async function getBatch(given: unknown): Promise<BatchView | null> {
    const id = toId(given);
    return id === null ? null : store.read(() => readBatch(id));
  }

  async function listBatches(filter?: unknown): Promise<BatchView[]> {
    const given = readOptions(filter, "listBatches", ["name", "state", "after", "limit"]);
    const name = optional(given.name, (value) => readName(value, "listBatches: name"));
    const state = optional(given.state, (value) => readChoice(value, "listBatches: state", batchStates));
    const limit = readInteger(given.limit ?? 100, "listBatches: limit", 1, 100_000);
    const after = readAfter(given.after, "listBatches");
    return await store.read(() => readBatches(name, state, after, limit));
  }

  return {
    enqueue,
    enqueueMany,
    enqueueSync: (job, input, options) => enqueueSync(store, settings, job, input, options),
    enqueueStream,
    enqueueBatch,
    getBatch,
    listBatches,
  };
}

/** Whatever the config does not say is read through the caller's transaction too: our own connection is asynchronous. */
export function enqueueSync(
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
    return own.run ? own : withPublished(own, run(readWorkersPolicies()).get(own.policy.name) ?? null, settings);
  }

  const definition = find();
  const prepared = prepareJobSync(definition, input, options, settings.keyring);
  const { queue } = prepared;
  const admission = configuredAdmission(settings, queue) ?? run(readAdmissions()).get(queue) ?? null;

  function send(trace?: string): Enqueued[] {
    try {
      return run(addJobs("sqlite", limitJobs([withTrace(prepared, trace)], admission), insertFor("sqlite")));
    } catch (error) {
      if (!(error instanceof Refused)) throw error;
      // Our own connection writes this once the caller's transaction has ended, whichever way.
      void store.noteRefusal({ queue, fate: "refused", cause: error.refusal.cause, jobs: error.refusal.jobs });
      throw error.toError(0);
    }
  }

  return (settings.tracing ? settings.tracing.sendSync(prepared, send) : send())[0] as Enqueued;
}
