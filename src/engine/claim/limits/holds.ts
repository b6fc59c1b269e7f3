import { type Scope, type ServiceScope, scopeKey, scopesOf } from "./limits.js";
import { lastOpening, type Window } from "./window.js";

export interface Span {
  since: number;
  /** Null while no end is known. */
  until: number | null;
}

/** A time in which a pause or a feature kept a scope's jobs from starting. */
export type HeldSpan = Span & (Scope | ServiceScope);

/** A job that was due before its window last opened has waited for that. */
export function windowHold(
  job: { queue: string; runAt: number; startedAt: number },
  window: Window | null,
): HeldSpan[] {
  const openedAt = window && lastOpening(window, job.startedAt);
  return openedAt === null ? [] : [{ kind: "queue", name: job.queue, since: job.runAt, until: openedAt }];
}

/** How much of an attempt's wait to start fell in a hold. Holds that overlap count once. */
export function heldMs(
  job: { name: string; queue: string; runAt: number; startedAt: number; service?: ServiceScope | null },
  holds: readonly HeldSpan[],
  ofItsKey: readonly Span[] = [],
): number {
  const keys = [...scopesOf(job), ...(job.service ? [job.service] : [])].map(scopeKey);
  const own = [...holds.filter((each) => keys.includes(scopeKey(each))), ...ofItsKey];
  let held = 0;
  let countedTo = job.runAt;
  for (const hold of own.sort((a, b) => a.since - b.since)) {
    const end = Math.min(hold.until ?? job.startedAt, job.startedAt);
    held += Math.max(0, end - Math.max(hold.since, countedTo));
    countedTo = Math.max(countedTo, end);
  }
  return held;
}

/** Whether a pause that is in force ends no sooner than one that is asked for. An end of null means "until resumed". */
export function lastsAsLong(inForce: number | null, asked: number | null): boolean {
  return inForce === null || (asked !== null && inForce >= asked);
}
