import { InvalidInputError, JobwardenError, messageOf, UsageError } from "../../base/errors.js";
import { checkFunction, readOptions } from "../../base/options.js";
import type { Dialect } from "../../db/sql.js";
import type { Database } from "../../db/store.js";
import type { Work } from "../../db/work.js";
import type { JobDefinition } from "../job/job-definition.js";
import { type Enqueued, type EnqueuedStream, type NewJob, withTrace } from "../job/new-job.js";
import type { Settings } from "../settings.js";
import type { EnqueueStore } from "../store.js";
import { place, Refused, refusalOf } from "./backpressure/admission.js";
import { limitJobs } from "./backpressure/limits.js";
import type { QueueAdmission } from "./backpressure/options.js";
import { addOverflows } from "./backpressure/overflows.js";
import { dropOldest, lockQueue, measureQueue, saveLevel } from "./backpressure/queries.js";
import { untilAdmitted } from "./backpressure/wait.js";
import type { Source, StreamEnqueueOptions } from "./options.js";
import { jobPreparer } from "./prepare-job.js";
import { applyPlan, insertFor, lockHolders } from "./queries.js";
import { Spool } from "./spool.js";
import { planKeys } from "./unique-keys.js";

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
  store: Database & EnqueueStore;
  settings: Settings;
  admissionOf(queue: string): QueueAdmission | null | Promise<QueueAdmission | null>;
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
  const admission = await producer.admissionOf(queue);

  function* pages(trace: string | undefined) {
    // A transaction that is tried again answers anew.
    answers?.clear();
    for (const page of jobs.pages()) yield page.map((job) => withTrace(job, trace));
  }

  async function send(trace?: string): Promise<EnqueuedStream> {
    const call = { name, queue, admission, count, unkeyed, answer: (page: Enqueued[]) => answers?.add(page) };
    const work = () => addPages(store.dialect, { ...call, pages: pages(trace) });
    const created = await untilAdmitted(store, true, () => store.writeManyJobs(limitJobs(newest, admission), work));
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

const PAGE_JOBS = 2_000;
const PAGE_CHARACTERS = 2_000_000;

/** The jobs of one call have most of their fields in common, so a page holds those once. */
interface Page {
  common: Partial<NewJob>;
  own: Partial<NewJob>[];
}

/** The checked jobs of one call. Only the newest page is in memory, so a short list never touches the disk. */
export class SpooledJobs {
  count = 0;
  /** How many of them have no key, and so are sure to be added. */
  unkeyed = 0;
  newest: NewJob[] = [];
  readonly #older = new Spool<Page>();
  #characters = 0;

  add(job: NewJob): void {
    if (this.newest.length >= PAGE_JOBS || this.#characters >= PAGE_CHARACTERS) {
      this.#older.add(toPage(this.newest));
      this.newest = [];
      this.#characters = 0;
    }
    this.newest.push(job);
    this.#characters += job.input.text.length + (job.input.secrets?.length ?? 0);
    this.count++;
    if (job.key === null) this.unkeyed++;
  }

  *pages(): Generator<NewJob[]> {
    for (const { common, own } of this.#older.pages())
      yield own.map((each) => Object.assign({ ...common }, each) as NewJob);
    yield this.newest;
  }

  clear(): void {
    this.#older.clear();
  }
}

function toPage(jobs: readonly NewJob[]): Page {
  const common = jobs[0] as NewJob;
  const fields = Object.keys(common) as (keyof NewJob)[];
  const differing = fields.filter((field) => jobs.some((job) => job[field] !== common[field]));
  const own = jobs.map((job) => {
    const values: Record<string, unknown> = {};
    for (const field of differing) values[field] = job[field];
    return values;
  });
  return { common, own };
}

/** One call with more jobs than memory should hold. */
interface PagedCall {
  queue: string;
  admission: QueueAdmission | null;
  name: string;
  count: number;
  /** How many of the jobs have no key. */
  unkeyed: number;
  pages: Iterable<NewJob[]>;
  /** Gets the answers for each page. They hold only if the transaction commits. */
  answer(answers: Enqueued[]): void;
}

/**
 * Adds the jobs within the current transaction, a page at a time, and returns how many were created. A page finds the
 * keys of those before it in the table. Throws `Refused` for a full queue, and the transaction must then roll back.
 */
export function* addPages(dialect: Dialect, call: PagedCall): Work<number> {
  if (call.admission) return yield* addLimitedPages(dialect, call, call.admission);
  let created = 0;
  for (const page of call.pages) {
    const plan = planKeys(page, yield* lockHolders(dialect, page));
    call.answer(yield* applyPlan(plan, insertFor(dialect)));
    created += plan.inserts.length;
  }
  return created;
}

function* addLimitedPages(dialect: Dialect, call: PagedCall, admission: QueueAdmission): Work<number> {
  const { queue } = call;
  const lock = yield* lockQueue(queue, { ...admission, names: [...new Set([...admission.names, call.name])] });
  const measure = yield* measureQueue(lock, call.count);
  const total = { read: 0, created: 0, dropped: 0, delayedByDepth: 0, delayedByRate: 0 };
  for (const page of call.pages) {
    const plan = planKeys(page, yield* lockHolders(dialect, page));
    total.read += page.length;
    const wanted = total.created + plan.inserts.length;
    // The call is refused as soon as that is certain, so the keys that are still unread count as new ones.
    const refusal = refusalOf(admission, measure, Math.max(wanted, call.unkeyed));
    if (refusal) throw new Refused(queue, admission, { ...refusal, jobs: wanted + call.count - total.read });

    const level = { depth: measure.depth + total.created, tokens: measure.tokens - total.created };
    const { jobs, toDrop, delayed } = place(admission, level, plan.inserts, measure.now);
    call.answer(yield* applyPlan({ ...plan, inserts: jobs }, insertFor(dialect)));
    total.created = wanted;
    total.dropped += yield* dropOldest({ ...lock, names: measure.names }, toDrop);
    total.delayedByDepth += delayed.maxDepth;
    total.delayedByRate += delayed.enqueueRate;
  }
  const { created, dropped } = total;
  yield* addOverflows([
    { queue, fate: "dropped", cause: "maxDepth", jobs: dropped },
    { queue, fate: "delayed", cause: "maxDepth", jobs: total.delayedByDepth },
    { queue, fate: "delayed", cause: "enqueueRate", jobs: total.delayedByRate },
  ]);
  yield* saveLevel(lock, measure, { depth: measure.depth + created - dropped, tokens: measure.tokens - created });
  return created;
}
