import {
  ALONE_RANK,
  type ClaimedJob,
  type Exchange,
  type Fence,
  type LaneOffer,
  type Room,
  type Success,
} from "../core/claim.js";
import { isDrill } from "../core/drill-name.js";
import type { JobPolicy } from "../core/job-policy.js";
import { comparePositions } from "../core/lanes.js";
import type { Logger } from "../core/logger.js";
import type { Hint } from "../store/hints.js";
import type { Database, JobSource } from "../store/store.js";
import type { Lease } from "./lease.js";
import { Loop } from "./loop.js";
import { NO_OFFER, type Occupant, Offers } from "./offers.js";

const POLL_EVERY_MS = 1_000;
const RESULT_CHARACTERS_AT_ONCE = 8_000_000;

/** A claimed job's place in the worker. */
export type Slot = Fence & Occupant;

export interface PendingSuccess extends Success {
  slot: Slot;
  recorded(accepted: boolean): void;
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
  readonly #polls: Loop;
  readonly #stopListening: () => void;
  /** Claimed, and not yet known to be over in the database. */
  readonly #held = new Set<Slot>();
  /** Those of them that still take up room. A success gives its room to the claim that travels with it. */
  readonly #busy = new Set<Slot>();
  readonly #jobsLeftInClaim = new Map<number, number>();
  #successes: PendingSuccess[] = [];
  #spentClaims: number[] = [];
  #lastClaim = 0;
  #inFlight: Promise<unknown> | null = null;
  /** The database's clock minus `performance.now()`. It errs ahead, so that a job that is due never looks early. */
  #clockOffset = 0;
  #claiming = true;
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
    this.#successes.push(success);
    this.#exchanges.wake();
  }

  /** The attempt is over in the database, other than through `succeed`. */
  release(slot: Slot): void {
    this.#held.delete(slot);
    this.#vacate(slot);
    this.#exchanges.wake();
  }

  /** Resolves once a claim that is under way has come back. Its jobs go to `unclaim`. */
  async stopClaiming(): Promise<void> {
    this.#claiming = false;
    await Promise.allSettled([this.#inFlight]);
  }

  /** Compares what the database and this worker believe is running here, and mends both. */
  async reconcile(): Promise<void> {
    const { source, lease, policies, fenced, unclaim } = this.#options;
    const worker = lease.id;
    const before = new Map([...this.#held].map((slot) => [`${slot.id} ${slot.claim}`, slot]));
    const lastAnswered = this.#lastClaim - (this.#inFlight ? 1 : 0);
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
    await Promise.all([this.#exchanges.stop(), this.#polls.stop()]);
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
    const worker = this.#successes[0]?.worker ?? this.#options.lease.id;
    const successes = this.#takeSuccesses(worker);
    const now = this.now();
    const claims = this.#claiming && worker === this.#options.lease.id && worker !== this.#lostId;
    const offer = claims ? this.#offers.make(now, this.#busy) : NO_OFFER;
    if (successes.length + this.#spentClaims.length + offer.lanes.length === 0) return this.#offers.idleMs(now);

    const request = { worker, claim: ++this.#lastClaim, successes, spentClaims: this.#spentClaims, ...offer };
    this.#spentClaims = [];
    this.#inFlight = this.#send(request, successes);
    try {
      await this.#inFlight;
    } catch (error) {
      this.#successes = [...successes, ...this.#successes];
      this.#spentClaims.push(...request.spentClaims);
      this.#polls.wake();
      throw error;
    } finally {
      this.#inFlight = null;
    }
    return 0;
  }

  async #send(request: Exchange, successes: readonly PendingSuccess[]): Promise<void> {
    const sentAt = performance.now();
    const answer = await this.#options.source.exchange(request);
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
    if (this.#offers.answered(request, answer)) this.#polls.wake();
    this.#startAll(request, answer.claimed);
  }

  #startAll({ worker, claim, lanes }: Exchange, claimed: readonly ClaimedJob[]): void {
    if (this.#claiming && claimed.length > 0) this.#jobsLeftInClaim.set(claim, claimed.length);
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

  /** One call speaks for one worker id, and successes from before a change of id go first. */
  #takeSuccesses(worker: string): PendingSuccess[] {
    let size = 0;
    const end = this.#successes.findIndex((success) => {
      const full = size > RESULT_CHARACTERS_AT_ONCE;
      size += success.result?.length ?? 0;
      return full || success.worker !== worker;
    });
    const taken = this.#successes.splice(0, end === -1 ? this.#successes.length : end);
    for (const { slot } of taken) this.#vacate(slot);
    return taken;
  }

  #vacate(slot: Slot): void {
    if (!this.#busy.delete(slot)) return;
    this.#offers.vacated(slot);
    const left = (this.#jobsLeftInClaim.get(slot.claim) ?? 1) - 1;
    if (left > 0) {
      this.#jobsLeftInClaim.set(slot.claim, left);
    } else {
      this.#jobsLeftInClaim.delete(slot.claim);
      this.#spentClaims.push(slot.claim);
    }
  }
}
