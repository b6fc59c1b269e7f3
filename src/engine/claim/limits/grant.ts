import { tokensIn } from "../../../base/token-bucket.js";
import type { HeldLane, LaneOffer } from "../claim.js";
import { type Gate, placesLeft } from "./limiters.js";

// The arithmetic of one claim's turn at its gates. SQLite's claim runs it here. PostgreSQL's must be one call to the
// server, so it has the same rules in store/postgres/gates.ts and reserves.ts.

/** A mark lapses after this long, so a worker that dies keeps no place. */
export const MARK_LASTS_MS = 2_500;
export const MARK_RENEWED_AFTER_MS = 500;

/**
 * What is stored of a gate. A worker refills its own slots in the call that frees them, so under a shared limit it would
 * shut out a worker with other job types for ever. A job type that is held therefore leaves a mark, and others of no
 * higher standing leave one place free for it.
 */
export interface GateState {
  emptyAt: number | null;
  markName: string | null;
  markStanding: number | null;
  markedAt: number | null;
}

const unmarked = { markName: null, markStanding: null, markedAt: null };

export class GateTurn {
  readonly gate: Gate;
  state: GateState;
  changed = false;
  readonly #now: number;
  /** The free places that only one queue may fill. */
  readonly #own: Map<string, number>;
  #free: number;
  #tokens: number;

  constructor(
    gate: Gate,
    stored: GateState | undefined,
    running: readonly { queue: string; count: number }[],
    now: number,
  ) {
    const lapsed = Math.abs(now - (stored?.markedAt ?? 0)) > MARK_LASTS_MS;
    this.gate = gate;
    this.state = { emptyAt: null, ...unmarked, ...stored, ...(lapsed && unmarked) };
    this.#now = now;
    const { own, shared } = placesLeft(gate, running);
    this.#own = own;
    this.#free = shared;
    this.#tokens = gate.bucket ? tokensIn(gate.bucket, this.state.emptyAt, now) : Number.POSITIVE_INFINITY;
  }

  allowance({ name, queue, standing }: LaneOffer): number {
    const { markName, markStanding } = this.state;
    const yields = markStanding !== null && markName !== name && standing <= markStanding;
    return Math.max(Math.min(this.#free, Math.floor(this.#tokens)) - Number(yields), 0) + (this.#own.get(queue) ?? 0);
  }

  take({ queue }: LaneOffer, count: number): void {
    const own = this.#own.get(queue) ?? 0;
    this.#own.set(queue, Math.max(own - count, 0));
    this.#free -= Math.max(count - own, 0);
    this.#tokens -= count;
    if (this.gate.bucket && count > 0) this.#change({ emptyAt: this.#now - this.#tokens * this.gate.bucket.everyMs });
  }

  /** The lane wanted more than this gate let through. */
  hold({ name, insistence }: LaneOffer): Omit<HeldLane, "lane"> {
    const { key, bucket } = this.gate;
    const { markName, markStanding, markedAt } = this.state;
    const current = markStanding === insistence && this.#now - (markedAt ?? 0) < MARK_RENEWED_AFTER_MS;
    const marks = markName === name ? !current : markStanding === null || insistence > markStanding;
    if (marks && this.gate.name === null)
      this.#change({ markName: name, markStanding: insistence, markedAt: this.#now });
    const nextToken = Math.floor(this.#tokens) + 1;
    const refills = bucket !== null && this.#free >= nextToken && nextToken <= bucket.capacity;
    return { gate: key, until: refills ? Math.ceil(this.#now + (nextToken - this.#tokens) * bucket.everyMs) : null };
  }

  /** The lane needs no more from this gate for now. */
  release({ name }: LaneOffer): void {
    if (this.state.markName === name) this.#change(unmarked);
  }

  #change(change: Partial<GateState>): void {
    this.state = { ...this.state, ...change };
    this.changed = true;
  }
}
