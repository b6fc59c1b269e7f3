import { andThen } from "../../../base/thenable.js";
import type { Database } from "../../../db/store.js";
import type { Work } from "../../../db/work.js";
import { readDefinitions, readJobPolicies } from "../../job/definitions.js";
import { publishedReader } from "../../job/find-job.js";
import type { JobPolicy } from "../../job/job-policy.js";
import type { NewJob } from "../../job/new-job.js";
import type { QueuePolicy } from "../../job/queue-policy.js";
import type { Settings } from "../../settings.js";
import type { QueueIntake } from "./options.js";

type Intakes = ReadonlyMap<string, QueueIntake>;

const configured = new WeakMap<Settings, Intakes>();
const intakesIn = publishedReader(readIntakes);

/** Undefined when the config gives the queue no limits. Those that the workers have published then apply. */
export function configuredIntake(settings: Settings, queue: string): QueueIntake | undefined {
  let intakes = configured.get(settings);
  if (!intakes) {
    const policies = [...settings.jobs.values()].map(({ policy }) => policy);
    intakes = intakesOf(settings.queues, policies);
    configured.set(settings, intakes);
  }
  return intakes.get(queue);
}

/** The limits that workers have published, a few seconds old at most. */
export async function publishedIntake(db: Database, queue: string): Promise<QueueIntake | null> {
  return (await intakesIn(db)).get(queue) ?? null;
}

/** The limits that an enqueue must keep to. It seldom has to wait for them. */
export function intakeFor(
  db: Database,
  settings: Settings,
  queue: string,
): QueueIntake | null | Promise<QueueIntake | null> {
  return configuredIntake(settings, queue) ?? andThen(intakesIn(db), (intakes) => intakes.get(queue) ?? null);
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
