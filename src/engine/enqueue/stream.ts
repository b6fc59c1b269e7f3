import type { Settings } from "../../app/config.js";
import { InvalidInputError, JobwardenError, messageOf, UsageError } from "../../base/errors.js";
import { checkFunction, readOptions } from "../../base/options.js";
import type { Database, JobIntake } from "../../db/store.js";
import type { JobDefinition } from "../job/define-job.js";
import { type Enqueued, type EnqueuedStream, type NewJob, withTrace } from "../job/new-job.js";
import type { QueueIntake } from "./backpressure/options.js";
import { limitJobs } from "./backpressure/queue-intake.js";
import { untilAdmitted } from "./backpressure/wait.js";
import { addPages } from "./enqueue-pages.js";
import type { Source, StreamEnqueueOptions } from "./options.js";
import { jobPreparer } from "./prepare-job.js";
import { Spool } from "./spool.js";
import { SpooledJobs } from "./spooled-jobs.js";

const optionNames = [
  "key",
  "keepKeyFor",
  "onDuplicate",
  "delay",
  "runAt",
  "priority",
  "refs",
  "onStored",
] as const satisfies (keyof StreamEnqueueOptions)[];

interface Producer {
  store: Database & JobIntake;
  settings: Settings;
  intakeOf(queue: string): QueueIntake | null | Promise<QueueIntake | null>;
  /** Stores jobs that are all in memory. */
  sendPrepared(queue: string, jobs: NewJob[]): Promise<Enqueued[]>;
}

/** The source is read to its end before the transaction begins, so however slow it is, it holds no lock. */
export async function streamJobs(
  producer: Producer,
  job: JobDefinition,
  source: unknown,
  options: unknown,
): Promise<EnqueuedStream> {
  const { onStored, jobOptions } = readStreamOptions(options);
  const prepare = jobPreparer(job, jobOptions, producer.settings.keyring);
  const jobs = new SpooledJobs();
  const answers = new Spool<Enqueued[]>();
  try {
    for await (const input of readSource(source)) {
      try {
        jobs.add(await prepare(input));
      } catch (error) {
        if (error instanceof InvalidInputError) error.index = jobs.count;
        throw error;
      }
    }
    if (jobs.count === 0) return { created: 0, duplicates: 0 };

    const few = jobs.count === jobs.newest.length ? await producer.sendPrepared(job.policy.queue, jobs.newest) : null;
    const result = few ? countAnswers(few) : await sendSpooled(producer, jobs, onStored && answers);
    if (onStored) await report(few ? [few] : answers.pages(), onStored);
    return result;
  } finally {
    jobs.clear();
    answers.clear();
  }
}

async function sendSpooled(
  producer: Producer,
  jobs: SpooledJobs,
  answers?: Spool<Enqueued[]>,
): Promise<EnqueuedStream> {
  const { store, settings } = producer;
  const { count, unkeyed, newest } = jobs;
  const { name, queue } = newest[0] as NewJob;
  const intake = await producer.intakeOf(queue);

  function* pages(trace: string | undefined) {
    // A transaction that is tried again answers anew.
    answers?.clear();
    for (const page of jobs.pages()) yield page.map((job) => withTrace(job, trace));
  }

  async function send(trace?: string): Promise<EnqueuedStream> {
    const call = { name, queue, intake, count, unkeyed, answer: (page: Enqueued[]) => answers?.add(page) };
    const work = () => addPages(store.dialect, { ...call, pages: pages(trace) });
    const created = await untilAdmitted(store, true, () => store.writeManyJobs(limitJobs(newest, intake), work));
    return { created, duplicates: count - created };
  }

  return settings.tracing ? settings.tracing.send({ name, queue }, send) : send();
}

function countAnswers(answers: readonly Enqueued[]): EnqueuedStream {
  const created = answers.filter((answer) => answer.created).length;
  return { created, duplicates: answers.length - created };
}

async function report(pages: Iterable<Enqueued[]>, onStored: (answers: Enqueued[]) => unknown): Promise<void> {
  try {
    for (const page of pages) await onStored(page);
  } catch (cause) {
    throw new JobwardenError(`Every job is enqueued, but passing on their ids failed: ${messageOf(cause)}`, { cause });
  }
}

function readSource(source: unknown): Source<unknown> {
  if (typeof source === "object" && source !== null && (Symbol.iterator in source || Symbol.asyncIterator in source)) {
    return source as Source<unknown>;
  }
  throw new UsageError("enqueueStream takes an iterable or an async iterable of inputs, such as a generator's result.");
}

function readStreamOptions(options: unknown) {
  if ((options as { tx?: unknown } | undefined)?.tx !== undefined) {
    throw new UsageError("enqueueStream makes its own transaction. In yours, call enqueueMany with tx for each part.");
  }
  const { onStored, ...jobOptions } = readOptions(options, "enqueueStream", optionNames);
  if (onStored !== undefined) checkFunction(onStored, "enqueueStream: onStored");
  return { onStored: onStored as StreamEnqueueOptions["onStored"], jobOptions };
}
