import { tokensIn } from "../../../base/token-bucket.js";
import type { HeldLane, LaneRequest } from "../claim.js";
import { type Limiter, placesLeft } from "./limiters.js";

// What one claim may take from a limiter while it has it locked. SQLite's claim runs this code. PostgreSQL's must be one
// call to the server, so postgres-limiters.ts and postgres-reserves.ts have the same rules in SQL.
//
// A worker refills its slots in the call that frees them, so under a shared limit it could shut out a worker with other
// job types for ever. Reservations prevent that. (They are not a queue's `reserve`, which is configured and lasts.)
// With a global cap of 2, worker A runs two "mail" jobs and worker B has a "report" of the same priority:
//   1. B's claim gets nothing, and stores a reservation for "report". At first it binds only lower priorities.
//   2. A second later B asks again. Its aged priority has risen, so the reservation now binds "mail" too.
//   3. A "mail" ends. A's claim finds one free place, and has to leave it.
//   4. B's next claim takes that place.

/** A reservation lapses after this long, so a worker that dies keeps no place. */
export const RESERVATION_LASTS_MS = 2_500;
export const RESERVATION_RENEWED_AFTER_MS = 500;

/** What is stored of a limiter. A cap needs nothing here, since a claim counts the running jobs. */
export interface LimiterState {
  /** When its bucket of tokens was empty. */
  emptyAt: number | null;
  /** The job type that waits for a place, and the highest effective priority that has to leave it one. */
  reservedFor: string | null;
  reservedUpTo: number | null;
  reservedAt: number | null;
}

const noReservation = { reservedFor: null, reservedUpTo: null, reservedAt: null };

export class LockedLimiter {
  readonly limiter: Limiter;
  state: LimiterState;
  changed = false;
  readonly #now: number;
  /** The free places that only one queue may fill. */
  readonly #own: Map<string, number>;
  #free: number;
  #tokens: number;

  constructor(
    limiter: Limiter,
    stored: LimiterState | undefined,
    running: readonly { queue: string; count: number }[],
    now: number,
  ) {
    const lapsed = Math.abs(now - (stored?.reservedAt ?? 0)) > RESERVATION_LASTS_MS;
    this.limiter = limiter;
    this.state = { emptyAt: null, ...noReservation, ...stored, ...(lapsed && noReservation) };
    this.#now = now;
    const { own, shared } = placesLeft(limiter, running);
    this.#own = own;
    this.#free = shared;
    this.#tokens = limiter.bucket ? tokensIn(limiter.bucket, this.state.emptyAt, now) : Number.POSITIVE_INFINITY;
  }

  /** How many jobs of this lane it lets through now. */
  allowance({ name, queue, effectivePriority }: LaneRequest): number {
    const { reservedFor, reservedUpTo } = this.state;
    const yields = reservedUpTo !== null && reservedFor !== name && effectivePriority <= reservedUpTo;
    return Math.max(Math.min(this.#free, Math.floor(this.#tokens)) - Number(yields), 0) + (this.#own.get(queue) ?? 0);
  }

  take({ queue }: LaneRequest, count: number): void {
    const own = this.#own.get(queue) ?? 0;
    this.#own.set(queue, Math.max(own - count, 0));
    this.#free -= Math.max(count - own, 0);
    this.#tokens -= count;
    if (this.limiter.bucket && count > 0)
      this.#change({ emptyAt: this.#now - this.#tokens * this.limiter.bucket.everyMs });
  }

  /** The lane wanted more than this limiter let through. Reserves a place for it, and says when to ask again. */
  hold({ name, agedPriority }: LaneRequest): Omit<HeldLane, "lane"> {
    const { key, bucket } = this.limiter;
    const { reservedFor, reservedUpTo, reservedAt } = this.state;
    const current = reservedUpTo === agedPriority && this.#now - (reservedAt ?? 0) < RESERVATION_RENEWED_AFTER_MS;
    const reserves = reservedFor === name ? !current : reservedUpTo === null || agedPriority > reservedUpTo;
    // A job type's own limiter has no other job type to keep out.
    if (reserves && this.limiter.name === null)
      this.#change({ reservedFor: name, reservedUpTo: agedPriority, reservedAt: this.#now });
    const nextToken = Math.floor(this.#tokens) + 1;
    const refills = bucket !== null && this.#free >= nextToken && nextToken <= bucket.capacity;
    return { limiter: key, until: refills ? Math.ceil(this.#now + (nextToken - this.#tokens) * bucket.everyMs) : null };
  }

  /** The lane needs no more from this limiter for now. */
  release({ name }: LaneRequest): void {
    if (this.state.reservedFor === name) this.#change(noReservation);
  }

  #change(change: Partial<LimiterState>): void {
    this.state = { ...this.state, ...change };
    this.changed = true;
  }
}
