import type { QueueIntake } from "../core/intake-options.js";
import type { JobPolicy } from "../core/job-policy.js";
import type { NewJob } from "../core/new-job.js";
import type { QueuePolicy } from "../core/queue-policy.js";
import { readDefinitions, readJobPolicies } from "../store/definitions.js";
import type { Database } from "../store/store.js";
import type { Work } from "../store/work.js";
import type { Settings } from "./config.js";

const PUBLISHED_LASTS_MS = 3_000;

type Intakes = ReadonlyMap<string, QueueIntake>;

const configured = new WeakMap<Settings, Intakes>();
const published = new WeakMap<Database, { readAt: number; intakes: Promise<Intakes> }>();

/** Null for a queue that takes everything, and undefined for one that the config does not know. */
export function configuredIntake(settings: Settings, queue: string): QueueIntake | null | undefined {
  if (!settings.queues.has(queue)) return undefined;
  let intakes = configured.get(settings);
  if (!intakes) {
    const policies = [...settings.jobs.values()].map(({ policy }) => policy);
    intakes = intakesOf(settings.queues, policies);
    configured.set(settings, intakes);
  }
  return intakes.get(queue) ?? null;
}

/** The limits that workers have published, a few seconds old at most. */
export async function publishedIntake(db: Database, queue: string): Promise<QueueIntake | null> {
  let cached = published.get(db);
  if (!cached || performance.now() - cached.readAt > PUBLISHED_LASTS_MS) {
    cached = { readAt: performance.now(), intakes: db.read(readIntakes) };
    published.set(db, cached);
  }
  try {
    return (await cached.intakes).get(queue) ?? null;
  } catch (error) {
    if (published.get(db) === cached) published.delete(db);
    throw error;
  }
}

export function limitJobs(jobs: NewJob[], intake: QueueIntake | null): NewJob[] {
  return intake ? jobs.map((job) => ({ ...job, intake })) : jobs;
}

export function* readIntakes(): Work<Intakes> {
  const queues = yield* readDefinitions<QueuePolicy>("queue");
  const limited = [...queues.values()].some((policy) => policy.intake);
  return intakesOf(queues, limited ? [...(yield* readJobPolicies()).values()] : []);
}

function intakesOf(queues: ReadonlyMap<string, QueuePolicy>, jobs: readonly JobPolicy[]): Intakes {
  const namesIn = (queue: string) => jobs.filter((job) => job.queue === queue).map((job) => job.name);
  return new Map(
    [...queues].flatMap(([queue, { intake }]) => (intake ? [[queue, { ...intake, names: namesIn(queue) }]] : [])),
  );
}
