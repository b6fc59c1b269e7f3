import { setTimeout as sleep } from "node:timers/promises";
import { JobwardenError } from "../../base/errors.js";
import { isLockConflict } from "../../db/postgres/faults.js";
import type { NewJob } from "../job/new-job.js";

/** How long a transaction of ours waits in the database for a lock that a caller's transaction may hold. */
export const BRIEF_LOCK_WAIT_MS = 50;

export function needsLocks(job: NewJob): boolean {
  return job.key !== null || job.intake !== undefined;
}

/** Waits for the jobs' keys or queue between tries rather than in the database, where it would hold a connection. */
export async function untilUnlocked<T>(jobs: readonly NewJob[], giveUpAt: number, send: () => Promise<T>): Promise<T> {
  for (let pauseMs = 10; ; pauseMs = Math.min(2 * pauseMs, 200)) {
    try {
      return await send();
    } catch (cause) {
      if (!isLockConflict(cause)) throw cause;
      if (performance.now() > giveUpAt) throw new JobwardenError(describeHolder(jobs[0]), { cause });
      await sleep(pauseMs * (0.5 + Math.random()));
    }
  }
}

function describeHolder(job: NewJob | undefined): string {
  const what = job?.intake ? `into the limited queue "${job.queue}"` : "a job with the same key";
  return `Another transaction has enqueued ${what} and is still open. Nothing was enqueued; try again once it has ended.`;
}
