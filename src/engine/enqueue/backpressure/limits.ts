import { setTimeout as sleep } from "node:timers/promises";
import { andThen } from "../../../base/promises.js";
import { backoffMs, jittered } from "../../../base/retrying.js";
import type { Database } from "../../../db/store.js";
import type { Work } from "../../../db/work.js";
import { readDefinitions, readJobPolicies } from "../../job/definitions.js";
import { publishedReader } from "../../job/find-job.js";
import type { JobPolicy } from "../../job/job-policy.js";
import type { NewJob } from "../../job/new-job.js";
import type { QueuePolicy } from "../../job/queue-policy.js";
import type { Settings } from "../../settings.js";
import type { EnqueueStore } from "../../store.js";
import { Refused } from "./admission.js";
import type { QueueAdmission } from "./options.js";

type Admissions = ReadonlyMap<string, QueueAdmission>;

const LONGEST_PAUSE_MS = 250;

const configured = new WeakMap<Settings, Admissions>();
const admissionsIn = publishedReader(readAdmissions);

/** Undefined when the config gives the queue no limits. Those that the workers have published then apply. */
export function configuredAdmission(settings: Settings, queue: string): QueueAdmission | undefined {
  let admissions = configured.get(settings);
  if (!admissions) {
    const policies = [...settings.jobs.values()].map(({ policy }) => policy);
    admissions = admissionsOf(settings.queues, policies);
    configured.set(settings, admissions);
  }
  return admissions.get(queue);
}

/** The limits that workers have published, a few seconds old at most. It seldom has to wait for them. */
export function publishedAdmission(db: Database, queue: string) {
  return andThen(admissionsIn(db), (admissions) => admissions.get(queue) ?? null);
}

export function limitJobs(jobs: NewJob[], admission: QueueAdmission | null): NewJob[] {
  return admission ? jobs.map((job) => ({ ...job, admission })) : jobs;
}

export function* readAdmissions(): Work<Admissions> {
  const queues = yield* readDefinitions<QueuePolicy>("queue");
  const limited = [...queues.values()].some((policy) => policy.intake);
  return admissionsOf(queues, limited ? [...(yield* readJobPolicies()).values()] : []);
}

function admissionsOf(queues: ReadonlyMap<string, QueuePolicy>, jobs: readonly JobPolicy[]): Admissions {
  const namesIn = (queue: string) => jobs.filter((job) => job.queue === queue).map((job) => job.name);
  return new Map(
    [...queues].flatMap(([queue, { intake }]) => (intake ? [[queue, { ...intake, names: namesIn(queue) }]] : [])),
  );
}

/** The pause before asking a full queue again. It is uneven, so that producers do not all ask together. */
export function pauseBefore(tries: number): number {
  return jittered(backoffMs(tries + 1, 10, LONGEST_PAUSE_MS));
}

/**
 * Sends a call, and again while its queue says to wait. A refusal that stands is recorded and thrown as a
 * `QueueFullError`. `mayWait` is false for a call that holds a connection.
 */
export async function untilAdmitted<T>(store: EnqueueStore, mayWait: boolean, send: () => Promise<T>): Promise<T> {
  const startedAt = performance.now();
  for (let tries = 0; ; tries++) {
    try {
      return await send();
    } catch (error) {
      if (!(error instanceof Refused)) throw error;
      const { admission, refusal } = error;
      const waitedMs = performance.now() - startedAt;
      const leftMs = mayWait && admission.whenFull === "wait" ? admission.waitTimeoutMs - waitedMs : 0;
      if (refusal.waitMs === null || refusal.waitMs >= leftMs) {
        await store.noteRefusal(error.overflow);
        throw error.toError(tries > 0 ? waitedMs : 0);
      }
      await sleep(Math.min(refusal.waitMs || pauseBefore(tries), leftMs, LONGEST_PAUSE_MS));
    }
  }
}
