import {
  ALONE_RANK,
  type ClaimedJob,
  type Exchange,
  type Exchanged,
  type Fence,
  type LaneOffer,
  type Room,
  type Success,
} from "../core/claim.js";
import { isDrill } from "../core/drill-name.js";
import type { JobPolicy } from "../core/job-policy.js";
import { comparePositions } from "../core/lanes.js";
import type { Logger } from "../core/logger.js";
import { successesToSend } from "../core/slots.js";
import type { Hint } from "../store/hints.js";
import type { Database, JobSource } from "../store/store.js";
import type { Lease } from "./lease.js";
import { Loop } from "./loop.js";
import { NO_OFFER, type Occupant, Offers } from "./offers.js";
import { Unsent } from "./unsent.js";

const POLL_EVERY_MS = 1_000;
const SLOWEST_POLL_MS = 5_000;

/** A claimed job's place in the worker. */
export type Slot = Fence & Occupant;

export interface PendingSuccess extends Success {
  slot: Slot;
  recorded(accepted: boolean): void;
}

/** A call that has been sent and not answered. */
interface Flight {
  request: Exchange;
  overlapped: boolean;
  landed: Promise<unknown>;
}

export interface DispatcherOptions {
  source: JobSource & Database;
  lease: Lease;
  logger: Logger;
  policies: ReadonlyMap<string, JobPolicy>;
  slots: Room;
  start(slot: Slot, name: string, job: ClaimedJob): void;
  /** The database no longer counts this attempt as running. */
  fenced(slot: Slot): void;
  /** The database counts a job as running here that never arrived, because a reply was lost. */
  unclaim(fence: Fence): void;
}

/** Fills free slots. It records successes and claims in one call, and polls behind the hints. */
export class Dispatcher {
  readonly #options: DispatcherOptions;
  readonly #offers: Offers;
  readonly #exchanges: Loop;
  /** Sends a second call while one is under way. */
  readonly #overlaps: Loop;
  readonly #polls: Loop;
  readonly #stopListening: () => void;
  /** Claimed, and not yet known to be over in the database. */
  readonly #held = new Set<Slot>();
  /** Those of them that still take up room. A success gives its room to the claim that travels with it. */
  readonly #busy = new Set<Slot>();
  readonly #unsent = new Unsent<PendingSuccess>();
  readonly #flights = new Set<Flight>();
  #lastClaim = 0;
  /** The database's clock minus `performance.now()`. It errs ahead, so that a job that is due never looks early. */
  #clockOffset = 0;
  #claiming = true;
  #lostId: string | undefined;

  constructor(options: DispatcherOptions) {
    const { logger, lease, source, policies, slots } = options;
    this.#options = options;
    this.#offers = new Offers(source, policies, slots);
    const task = "record successes and claim jobs";
    this.#exchanges = new Loop({ task, logger, runOnce: () => this.#exchange(0) });
    this.#overlaps = new Loop({ task, logger, runOnce: () => this.#exchange(1) });
    this.#polls = new Loop({ task: "look for jobs", logger, runOnce: () => this.#poll() });
    this.#stopListening = source.listen((hint) => this.#hear(hint));
    lease.onNewId = () => this.#polls.wake();
  }

  /** The database's time, as near as this process can tell. */
  now(): number {
    return performance.now() + this.#clockOffset;
  }

  succeed(success: PendingSuccess): void {
    this.#unsent.add(success);
    this.#exchanges.wake();
    if (this.#flights.size > 0) this.#overlaps.wake();
  }

  /** The attempt is over in the database, other than through `succeed`. */
  release(slot: Slot): void {
    this.#held.delete(slot);
    this.#vacate(slot);
    this.#exchanges.wake();
  }

  /** Resolves once the claims under way have come back. Their jobs go to `unclaim`. */
  async stopClaiming(): Promise<void> {
    this.#claiming = false;
    await Promise.allSettled([...this.#flights].map((flight) => flight.landed));
  }

  /** Compares what the database and this worker believe is running here, and mends both. */
  async reconcile(): Promise<void> {
    const { source, lease, policies, fenced, unclaim } = this.#options;
    const worker = lease.id;
    const before = new Map([...this.#held].map((slot) => [`${slot.id} ${slot.claim}`, slot]));
    const lastAnswered = Math.min(this.#lastClaim, ...[...this.#flights].map(({ request }) => request.claim - 1));
    const { tick } = this.#offers;
    const sentAt = performance.now();
    const survey = await source.survey(worker, this.#claiming ? [...policies.keys()] : []);
    this.#clockOffset = survey.now + 1 - sentAt;
    for (const { id, claim } of survey.held) {
      if (!before.delete(`${id} ${claim}`) && claim <= lastAnswered) unclaim({ id, worker, claim });
    }
    for (const slot of before.values()) fenced(slot);
    if (this.#claiming) await this.#offers.surveyed(survey, tick);
  }

  async stop(): Promise<void> {
    this.#stopListening();
    await Promise.all([this.#exchanges.stop(), this.#overlaps.stop(), this.#polls.stop()]);
  }

  #hear(hint: Hint): void {
    if (hint.kind === "look") {
      this.#polls.wake();
    } else if (this.#options.policies.has(hint.name) || isDrill(hint.name)) {
      this.#offers.hear({ ...hint, id: "0" });
      this.#exchanges.wake();
    }
  }

  async #poll(): Promise<number> {
    const startedAt = performance.now();
    await this.reconcile();
    this.#exchanges.wake();
    // A survey steps over every finished job that an old snapshot keeps, and should not take the time of the claims.
    return Math.min(Math.max(POLL_EVERY_MS, 10 * (performance.now() - startedAt)), SLOWEST_POLL_MS);
  }

  /** Sends one call, provided that at least `leastUnderWay` are unanswered. */
  async #exchange(leastUnderWay: number): Promise<number> {
    // Handlers that end in this turn of the event loop join the batch.
    await new Promise(setImmediate);
    const { source, lease } = this.#options;
    const [other] = this.#flights;
    // SQLite works on this same thread, so there is nothing to overlap.
    const mayOverlap = source.dialect === "postgres" && !this.#offers.quarantined;
    const count = successesToSend(this.#unsent.successes.length, { underWay: this.#flights.size, mayOverlap });
    if (count === null || this.#flights.size < leastUnderWay) return Number.POSITIVE_INFINITY;

    const worker = this.#unsent.successes[0]?.worker ?? lease.id;
    const successes = this.#unsent.takeSuccesses(count);
    for (const { slot } of successes) this.#vacate(slot);
    const spentClaims = this.#unsent.takeSpentClaims(other?.request.successes ?? []);
    const now = this.now();
    const claims = this.#claiming && worker === lease.id && worker !== this.#lostId;
    const offer = claims ? this.#offers.make(now, this.#busy, other?.request) : NO_OFFER;
    if (successes.length + spentClaims.length + offer.lanes.length === 0) return this.#offers.idleMs(now);

    const request = { worker, claim: ++this.#lastClaim, successes, spentClaims, ...offer };
    const flight: Flight = { request, overlapped: other !== undefined, landed: Promise.resolve() };
    if (other) other.overlapped = true;
    this.#flights.add(flight);
    if (this.#unsent.successes.length > 0) this.#overlaps.wake();
    flight.landed = this.#send(flight, successes);
    await flight.landed;
    return 0;
  }

  async #send(flight: Flight, successes: readonly PendingSuccess[]): Promise<void> {
    const { request } = flight;
    const sentAt = performance.now();
    let answer: Exchanged;
    try {
      answer = await this.#options.source.exchange(request);
    } catch (error) {
      this.#unsent.putBack({ successes, spentClaims: request.spentClaims });
      this.#polls.wake();
      throw error;
    } finally {
      this.#flights.delete(flight);
      this.#exchanges.wake();
    }
    this.#clockOffset = answer.now + 1 - sentAt;
    for (const success of successes) {
      this.#held.delete(success.slot);
      success.recorded(!answer.refused.includes(success.id));
    }
    if (!answer.alive && request.worker === this.#options.lease.id) {
      this.#lostId = request.worker;
      this.#options.lease.verify();
    }
    answer.claimed.sort((a, b) => a.lane - b.lane || comparePositions(a, b));
    if (this.#offers.answered(request, answer, flight.overlapped)) this.#polls.wake();
    this.#startAll(request, answer.claimed);
  }

  #startAll({ worker, claim, lanes }: Exchange, claimed: readonly ClaimedJob[]): void {
    if (this.#claiming && claimed.length > 0) this.#unsent.claimed(claim, claimed.length);
    for (const job of claimed) {
      const { name, queue, rank } = lanes[job.lane] as LaneOffer;
      const slot = { id: job.id, worker, claim, name, queue, alone: rank === ALONE_RANK };
      if (this.#claiming) {
        this.#held.add(slot);
        this.#busy.add(slot);
        this.#options.start(slot, name, job);
      } else {
        this.#options.unclaim(slot);
      }
    }
  }

  #vacate(slot: Slot): void {
    if (!this.#busy.delete(slot)) return;
    this.#offers.vacated(slot);
    this.#unsent.ended(slot.claim);
  }
}
