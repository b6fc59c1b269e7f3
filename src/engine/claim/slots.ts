import type { Slots } from "./claim.js";

/** What each queue gets in a worker that is given no concurrency. */
export const SLOTS_PER_QUEUE = 3;

/** With fewer successes than this, a second call at a time costs the database more than it gains the worker. */
export const WORTH_OVERLAP = 32;

/** Other work waits at most this long for jobs that run alone. After that they run one at a time beside it. */
export const QUARANTINE_MS = 30_000;

interface Quarantine {
  /** How long jobs that must run alone have been due or running here without a break; null if there are none. */
  lastedMs: number | null;
  suspectsRunning: number;
  othersRunning: number;
}

/** A worker's slots: some belong to one queue, and the rest go to whichever has the most urgent job. */
export function slotsFor(reserves: ReadonlyMap<string, number>, concurrency: number | null): Slots {
  if (concurrency === null) {
    return {
      own: new Map([...reserves].map(([queue, slots]) => [queue, Math.max(slots, SLOTS_PER_QUEUE)])),
      shared: 0,
    };
  }
  return { own: reserves, shared: concurrency - totalSlots({ own: reserves, shared: 0 }) };
}

export function totalSlots({ own, shared }: Slots): number {
  return [...own.values()].reduce((sum, slots) => sum + slots, shared);
}

/**
 * What is left of `slots` when each queue fills its own first, and a request in flight fills all that it was `promised`.
 * With 2 slots for "mail" and 5 shared ones, 3 running mails leave none of their own and 4 shared.
 */
export function slotsLeft(slots: Slots, busy: ReadonlyMap<string, number>, promised?: Slots): Slots {
  const own = new Map<string, number>();
  let shared = slots.shared - (promised?.shared ?? 0);
  for (const [queue, reserved] of slots.own) {
    const taken = (busy.get(queue) ?? 0) + (promised?.own.get(queue) ?? 0);
    own.set(queue, Math.max(reserved - taken, 0));
    shared -= Math.max(taken - reserved, 0);
  }
  return { own, shared: Math.max(shared, 0) };
}

/**
 * How many of its successes a worker sends now; null if it should wait for the call under way. It splits a large batch
 * in two, so that it runs one half's jobs while the database works on the other's.
 */
export function successesToSend(waiting: number, calls: { underWay: number; mayOverlap: boolean }): number | null {
  if (calls.underWay > 1) return null;
  if (calls.underWay === 1) return calls.mayOverlap && waiting >= WORTH_OVERLAP ? waiting : null;
  return calls.mayOverlap && waiting >= 2 * WORTH_OVERLAP ? Math.ceil(waiting / 2) : waiting;
}

/** Which kinds of job a worker may start, given that one may be what keeps crashing it. */
export function mayStart({ lastedMs, suspectsRunning, othersRunning }: Quarantine): {
  suspect: boolean;
  others: boolean;
} {
  if (lastedMs === null) return { suspect: false, others: true };
  const over = lastedMs >= QUARANTINE_MS;
  return { suspect: suspectsRunning === 0 && (over || othersRunning === 0), others: over };
}
