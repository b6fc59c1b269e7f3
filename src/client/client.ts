import { UsageError } from "../core/errors.js";
import type { Enqueued } from "../core/new-job.js";
import type { Database, JobIntake } from "../store/store.js";
import type { Settings } from "./config.js";
import type { EnqueueOptions } from "./enqueue-options.js";
import { configuredJob, publishedJob } from "./find-job.js";
import type { Job } from "./job.js";
import { prepareJobs } from "./prepare-job.js";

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
}

export function readInputs(inputs: unknown): Iterable<unknown> {
  if (typeof inputs === "object" && inputs !== null && Symbol.iterator in inputs) return inputs as Iterable<unknown>;
  throw new UsageError("enqueueMany takes an array of inputs. For one input, use enqueue.");
}

export function createClient(store: Database & JobIntake, settings: Settings): Client {
  async function enqueueMany(job: unknown, inputs: unknown, options?: { tx?: unknown }): Promise<Enqueued[]> {
    const definition =
      typeof job === "string" && settings.jobs.size === 0
        ? await publishedJob(job, store, settings)
        : configuredJob(job, settings);
    const jobs = await prepareJobs(definition, readInputs(inputs), options, settings.keyring);
    if (jobs.length === 0) return [];
    return options?.tx === undefined ? store.enqueue(jobs) : store.enqueueIn(options.tx, jobs);
  }

  async function enqueue(job: unknown, input?: unknown, options?: { tx?: unknown }): Promise<Enqueued> {
    return (await enqueueMany(job, [input], options))[0] as Enqueued;
  }

  return { enqueue, enqueueMany };
}
