import { HOUR } from "./duration.js";
import { UsageError } from "./errors.js";
import type { JobError } from "./job-error.js";
import { type JobPolicy, ownJobDefaults } from "./job-policy.js";
import type { DeadReason, JobState } from "./job-view.js";
import { resolveRetry } from "./retry-policy.js";

// A job's `onDead` runs as a job of a type and a queue of its own. So it is retried, announced and erased like any
// other, while the limits and the statistics of the dead job's type and queue know nothing of it.

export const ON_DEAD_SUFFIX = ":onDead";
export const ON_DEAD_QUEUE = "on-dead";

const LONGEST_NAME = 128 - ON_DEAD_SUFFIX.length;

/** The death that an `onDead` is run for. */
export interface DeadJob {
  id: string;
  reason: DeadReason;
  /** Of its last attempt, as it is stored. Null for a job that a full queue dropped. */
  error: JobError | null;
  /** Where the job stands as this attempt starts: no longer `dead` after a requeue or a dismissal, and null if pruned. */
  state: JobState | null;
}

/** The name of the job whose `onDead` runs under this one; null for any other name. */
export function ownerOfOnDead(name: string): string | null {
  return name.endsWith(ON_DEAD_SUFFIX) ? name.slice(0, -ON_DEAD_SUFFIX.length) : null;
}

export function unlessOnDead(name: string, what: string): string {
  if (ownerOfOnDead(name) === null) return name;
  throw new UsageError(`${what} ends with "${ON_DEAD_SUFFIX}", which is kept for a job's onDead. Choose another name.`);
}

export function requireRoomForSuffix(name: string, what: string): void {
  if (name.length <= LONGEST_NAME) return;
  throw new UsageError(`${what}: with onDead the name can have ${LONGEST_NAME} characters at most. Shorten it.`);
}

export function onDeadPolicy({ name, version, priority, secrets, feature, owner }: JobPolicy): JobPolicy {
  return {
    ...ownJobDefaults,
    name: name + ON_DEAD_SUFFIX,
    version,
    queue: ON_DEAD_QUEUE,
    priority,
    // More patient than the default: the outage that killed the job may be the application's own database.
    retry: resolveRetry({ maxAttempts: 10 }, "retry"),
    timeouts: { softMs: null, progressMs: 300_000, hardMs: HOUR },
    onStuck: "retry",
    secrets,
    feature,
    owner,
    firstAction: `The onDead of "${name}" has not finished, so the application may not know of the failure. Mend the cause and requeue it.`,
  };
}
