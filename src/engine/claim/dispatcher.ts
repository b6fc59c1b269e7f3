import type { Logger } from "../../base/logger.js";
import { Loop } from "../../base/loop.js";
import type { Hint } from "../../db/notifications.js";
import type { Database } from "../../db/store.js";
import { isDrill } from "../job/internal-names.js";
import type { JobPolicy } from "../job/job-policy.js";
import type { Lease } from "../recover/lease.js";
import type { JobSource } from "../store.js";
import {
  ALONE_RANK,
  type ClaimedJob,
  type Exchange,
  type Exchanged,
  type Fence,
  type LaneOffer,
  type Room,
  type Success,
} from "./claim.js";
import { comparePositions } from "./lanes.js";
import { NO_OFFER, type Occupant, Offers } from "./requests.js";
import { successesToSend, WORTH_OVERLAP } from "./slots.js";
import { Unsent } from "./unsent.js";

const POLL_EVERY_MS = 1_000;

/** A claimed job's place in the worker. */
export type Slot = Fence & Occupant;

export interface PendingSuccess extends Success {
  slot: Slot;
  recorded(accepted: boolean): void;
}

/** A call that has been sent and not answered. */
interface Flight {
  request: Omit<Exchange, "successes"> & { successes: readonly PendingSuccess[] };
  /** The successes of calls that were under way beside it, which it may not have seen. */
  beside: PendingSuccess[];
  landed: Promise<unknown>;
}

interface DispatcherOptions {
  source: JobSource & Database;
  lease: Lease;
  logger: Logger;
  policies: ReadonlyMap<string, JobPolicy>;
  slots: Room;
  start(slot: Slot, job: ClaimedJob): void;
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
  readonly #polls: Loop;
  readonly #stopListening: () => void;
  /** Claimed, and not yet known to be over in the database. */
  readonly #held = new Set<Slot>();
  /** Those of them that still take up room. A success gives its room to the claim that travels with it. */
  readonly #busy = new Set<Slot>();
  /** Those that have given up their room, and are still on record as running. */
  readonly #aside = new Set<Slot>();
  readonly #unsent = new Unsent<PendingSuccess>();
  readonly #flights = new Set<Flight>();
  #lastClaim = 0;
  /** The database's clock minus `performance.now()`. It errs ahead, so that a job that is due never looks early. */
  #clockOffset = 0;
  #claiming = true;
  #stopped = false;
  #overlapDue = false;
  /** The last call to come back failed. Until one succeeds, they go one at a time. */
  #failing = false;
  /** From a call that the loop did not send, for the loop to report. */
  #strayFault: { error: unknown } | undefined;
  #lostId: string | undefined;

  constructor(options: DispatcherOptions) {
    const { logger, lease, source, policies, slots } = options;
    this.#options = options;
    this.#offers = new Offers(source, policies, slots);
    this.#exchanges = new Loop({ task: "record successes and claim jobs", logger, runOnce: () => this.#exchange() });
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
    if (this.#flights.size > 0) this.#overlapSoon();
  }

  /** The attempt keeps its place under the caps, but its slot here is free for other jobs. */
  setAside(slot: Slot): void {
    if (this.#busy.delete(slot)) this.#aside.add(slot);
    this.#exchanges.wake();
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
    await this.#allLanded();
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

  /**
   * Looks for jobs now, and claims until it has one or nothing is left to ask for. Resolves to the wait until a job
   * that is due already may start, or to Infinity.
   */
  async fill(): Promise<number> {
    await this.reconcile();
    while (this.#held.size === this.#aside.size) {
      const [underWay] = this.#flights;
      const flight = underWay ?? this.#launch(this.now());
      if (!flight) break;
      await flight.landed;
    }
    return this.#offers.heldMs(this.now());
  }

  async stop(): Promise<void> {
    this.#stopListening();
    this.#stopped = true;
    await Promise.all([this.#exchanges.stop(), this.#polls.stop(), this.#allLanded()]);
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
    await this.reconcile();
    this.#exchanges.wake();
    return POLL_EVERY_MS;
  }

  async #exchange(): Promise<number> {
    // Handlers that end in this turn of the event loop join the batch.
    await new Promise(setImmediate);
    if (this.#failing) await this.#allLanded();
    const fault = this.#strayFault;
    this.#strayFault = undefined;
    if (fault) throw fault.error;
    const now = this.now();
    const flight = this.#launch(now);
    if (!flight) return this.#offers.idleMs(now);
    await flight.landed;
    return 0;
  }

  /** The loop waits for its own call, so the second one starts from here. */
  #overlapSoon(): void {
    if (this.#overlapDue || this.#unsent.successes.length < WORTH_OVERLAP) return;
    this.#overlapDue = true;
    setImmediate(() => {
      this.#overlapDue = false;
      if (this.#flights.size === 0 || this.#stopped) return;
      this.#launch(this.now())?.landed.catch((error) => {
        this.#strayFault = { error };
      });
    });
  }

  #allLanded(): Promise<unknown> {
    return Promise.allSettled([...this.#flights].map((flight) => flight.landed));
  }

  /** Null when there is nothing to send, or it has to wait for a call under way. */
  #launch(now: number): Flight | null {
    const { source, lease } = this.#options;
    const [other] = this.#flights;
    // SQLite works on this same thread, so there is nothing to overlap.
    const mayOverlap = source.dialect === "postgres" && !this.#offers.quarantined && !this.#failing;
    const count = successesToSend(this.#unsent.successes.length, { underWay: this.#flights.size, mayOverlap });
    if (count === null) return null;

    const worker = this.#unsent.successes[0]?.worker ?? lease.id;
    const successes = this.#unsent.takeSuccesses(count);
    for (const { slot } of successes) this.#vacate(slot);
    const underWay = other?.request.successes ?? [];
    const spentClaims = this.#unsent.takeSpentClaims(underWay);
    const claims = this.#claiming && worker === lease.id && worker !== this.#lostId;
    const offer = claims ? this.#offers.make(now, this.#busy, other?.request) : NO_OFFER;
    if (successes.length + spentClaims.length + offer.lanes.length === 0) return null;

    const request = { worker, claim: ++this.#lastClaim, successes, spentClaims, ...offer };
    const flight: Flight = { request, beside: [...underWay], landed: Promise.resolve() };
    other?.beside.push(...successes);
    this.#flights.add(flight);
    this.#overlapSoon();
    flight.landed = this.#send(flight);
    return flight;
  }

  async #send(flight: Flight): Promise<void> {
    const { request } = flight;
    const sentAt = performance.now();
    let answer: Exchanged;
    try {
      answer = await this.#options.source.exchange(request);
      this.#failing = false;
    } catch (error) {
      this.#failing = true;
      this.#unsent.putBack(request);
      this.#polls.wake();
      throw error;
    } finally {
      this.#flights.delete(flight);
      this.#exchanges.wake();
    }
    this.#clockOffset = answer.now + 1 - sentAt;
    for (const success of request.successes) {
      this.#held.delete(success.slot);
      success.recorded(!answer.refused.includes(success.id));
    }
    if (!answer.alive && request.worker === this.#options.lease.id) {
      this.#lostId = request.worker;
      this.#options.lease.verify();
    }
    answer.claimed.sort((a, b) => a.lane - b.lane || comparePositions(a, b));
    // Those jobs may be what filled a gate at which this call was held.
    for (const { slot } of flight.beside) this.#offers.vacated(slot);
    if (this.#offers.answered(request, answer)) this.#polls.wake();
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
        this.#options.start(slot, job);
      } else {
        this.#options.unclaim(slot);
      }
    }
  }

  #vacate(slot: Slot): void {
    if (!this.#busy.delete(slot) && !this.#aside.delete(slot)) return;
    this.#offers.vacated(slot);
    this.#unsent.ended(slot.claim);
  }
}
