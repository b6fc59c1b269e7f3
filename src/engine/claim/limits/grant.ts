import { tokensIn } from "../../../base/token-bucket.js";
import type { HeldLane, LaneRequest } from "../claim.js";
import { type Limiter, placesLeft } from "./limiters.js";

// The arithmetic of one claim's turn at its gates. SQLite's claim runs it here. PostgreSQL's must be one call to the
// server, so it has the same rules in store/postgres/gates.ts and reserves.ts.

/** A mark lapses after this long, so a worker that dies keeps no place. */
export const RESERVATION_LASTS_MS = 2_500;
export const RESERVATION_RENEWED_AFTER_MS = 500;

/**
 * What is stored of a gate. A worker refills its own slots in the call that frees them, so under a shared limit it would
 * shut out a worker with other job types for ever. A job type that is held therefore leaves a mark, and others of no
 * higher standing leave one place free for it.
 */
export interface LimiterState {
  emptyAt: number | null;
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

  /** The lane wanted more than this gate let through. */
  hold({ name, agedPriority }: LaneRequest): Omit<HeldLane, "lane"> {
    const { key, bucket } = this.limiter;
    const { reservedFor, reservedUpTo, reservedAt } = this.state;
    const current = reservedUpTo === agedPriority && this.#now - (reservedAt ?? 0) < RESERVATION_RENEWED_AFTER_MS;
    const reserves = reservedFor === name ? !current : reservedUpTo === null || agedPriority > reservedUpTo;
    if (reserves && this.limiter.name === null)
      this.#change({ reservedFor: name, reservedUpTo: agedPriority, reservedAt: this.#now });
    const nextToken = Math.floor(this.#tokens) + 1;
    const refills = bucket !== null && this.#free >= nextToken && nextToken <= bucket.capacity;
    return { limiter: key, until: refills ? Math.ceil(this.#now + (nextToken - this.#tokens) * bucket.everyMs) : null };
  }

  /** The lane needs no more from this gate for now. */
  release({ name }: LaneRequest): void {
    if (this.state.reservedFor === name) this.#change(noReservation);
  }

  #change(change: Partial<LimiterState>): void {
    this.state = { ...this.state, ...change };
    this.changed = true;
  }
}
