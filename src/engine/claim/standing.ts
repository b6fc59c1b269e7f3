import { ALONE_RANK } from "./claim.js";

// Standing orders all lanes on one scale: by the queue's priority first, and then by the job's.

const PRIORITIES = 2 ** 16;

/** A lane that has been passed over for this long gets one start after every nine, until it is served in its turn. */
export const STARVED_AFTER_MS = 30_000;
export const STARTS_PER_PROMOTION = 9;

/** The standing of a starved lane whose start has come. Only a job that must run alone is above it. */
export const PROMOTED = PRIORITIES ** 2;

/** Lanes of equal standing on different workers change places at a shared limit no faster than this. */
const TURN_MS = 1_000;

export function standingOf(queuePriority: number, rank: number): number {
  return rank === ALONE_RANK ? PROMOTED + 1 : queuePriority * PRIORITIES + rank;
}

/** Up to which standing other lanes must leave a place at a shared limit: lower ones at once, then equal ones, then all. */
export function insistenceOf(standing: number, unservedMs: number): number {
  if (unservedMs >= STARVED_AFTER_MS) return PROMOTED;
  return unservedMs >= TURN_MS ? standing : standing - 0.5;
}
