import { UsageError } from "../../base/errors.js";
import { counted, isoTime, listSome, moment } from "../../base/phrases.js";
import type { JobError } from "../job/job-error.js";
import type { DeadReason, JobState } from "../job/job-view.js";

// A job's `onDead` runs as a job of a type and a queue of its own. So it is retried, announced and erased like any
// other, while the limits and the statistics of the dead job's type and queue know nothing of it.

export const ON_DEAD_SUFFIX = ":onDead";
export const ON_DEAD_QUEUE = "on-dead";

export const ON_DEAD_CAUTION = "Running the job again does not take back what onDead did, such as a refund.";

const LONGEST_NAME = 128 - ON_DEAD_SUFFIX.length;

/** The death that an `onDead` is run for. */
export interface DeadJob {
  id: string;
  reason: DeadReason;
  /** Of its last attempt, as it is stored. Null for a job that expired, or that a full queue dropped. */
  error: JobError | null;
  /** Where the job stands as this attempt starts: `dead`, `dismissed`, or null if it is pruned. */
  state: JobState | null;
}

/** The job that runs the `onDead` of one death. */
export interface OnDeadRun {
  id: string;
  /** The job that died. */
  deadId: string;
  /** Null once it is pruned. */
  state: JobState | null;
  /** An attempt of it has ended without success. */
  tried: boolean;
  /** When it ended, or else when it was enqueued. */
  at: number;
}

/** It may have done its work, or a part of it. */
export function hasActed({ state, tried }: OnDeadRun): boolean {
  return tried || state === "succeeded" || state === "running" || state === null;
}

/** It could still start, by itself or through a requeue. */
export function isPending({ state }: OnDeadRun): boolean {
  return state === "queued" || state === "dead";
}

/** For a run that has acted. */
export function describeOnDeadRun({ id, deadId, state, at }: OnDeadRun, now: number): string {
  const subject = `The onDead of job ${deadId}`;
  if (state === "succeeded") return `${subject} has run: it succeeded at ${moment(isoTime(at), now)}, as job ${id}.`;
  if (state === null) return `${subject} was enqueued at ${moment(isoTime(at), now)}, and has probably run.`;
  return `${subject} has started, as job ${id}, and may have done part of its work.`;
}

/** What a person must know before these jobs run again. */
export function warnOfOnDead(acted: readonly OnDeadRun[], now: number): string[] {
  const ids = [...new Set(acted.map((run) => run.deadId))];
  const last = acted.at(-1);
  if (!last) return [];
  const fact =
    ids.length === 1
      ? describeOnDeadRun(last, now)
      : `onDead has run, in whole or in part, for ${counted(ids.length, "job")}: ${listSome(ids)}.`;
  return [`${fact} ${ON_DEAD_CAUTION}`];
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
