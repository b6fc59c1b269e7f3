import type { Failure } from "../../engine/job/job-error.js";
import { succeededSince } from "./policy.js";

/** What a breaker remembers of a job that has failed while it was not closed. */
export interface Spared {
  /** How often it has failed again although another job of its type had succeeded in between. */
  relapses: number;
  /** The job type's latest success as it stood at this job's latest failure. */
  lastSuccessAt: number | null;
}

/** One relapse can be a service that came back and fell over again. */
const RELAPSES_AT_FAULT = 2;

export function afterFailure(before: Spared | undefined, lastSuccessAt: number | null): Spared {
  if (!before) return { relapses: 0, lastSuccessAt };
  return { relapses: before.relapses + Number(succeededSince(before.lastSuccessAt, lastSuccessAt)), lastSuccessAt };
}

/** The trouble is this job's own. Its errors say nothing about the service, and it goes by its retry policy. */
export function isAtFault({ relapses }: Spared): boolean {
  return relapses >= RELAPSES_AT_FAULT;
}

/**
 * An attempt that may have taken effect always counts, so that `maxAttempts` bounds how often the effect can happen.
 * A refusal is permanent only until someone mends the account. Any other permanent error forbids another attempt.
 */
export function mayBeSpared({ error, effectUnknown }: Failure): boolean {
  if (effectUnknown) return false;
  return error.kind !== "permanent" || error.class === "auth" || error.class === "quota";
}
