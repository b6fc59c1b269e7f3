import type { Database } from "../db/store.js";
import { ALONE_RANK, type ClaimedJob, type LaneRequest } from "../engine/claim/claim.js";
import type { PendingSuccess, Slot } from "../engine/claim/dispatcher.js";
import { comparePositions } from "../engine/claim/lanes.js";
import { ClaimRequests, NO_CLAIM } from "../engine/claim/requests.js";
import { Unsent } from "../engine/claim/unsent.js";
import type { WorkerPlan } from "../engine/run/worker-options.js";
import type { JobSource } from "../engine/store.js";

interface Claims {
  claimed: { slot: Slot; job: ClaimedJob }[];
  /** The database no longer counts these attempts as running. */
  fenced: Slot[];
}

/** A dispatcher without loops: it records successes and claims jobs when it is asked to. */
export class HandClaims {
  readonly #store: Database & JobSource;
  readonly #worker: string;
  readonly #requests: ClaimRequests;
  readonly #busy = new Set<Slot>();
  /** Those that have given up their room, and are still on record as running. */
  readonly #aside = new Set<Slot>();
  readonly #unsent = new Unsent<PendingSuccess>();
  #lastClaim = 0;

  constructor(
    store: Database & JobSource,
    worker: string,
    { policies, slots }: Pick<WorkerPlan, "policies" | "slots">,
    readonly now: () => number,
  ) {
    this.#store = store;
    this.#worker = worker;
    this.#requests = new ClaimRequests(store, policies, slots, []);
  }

  /** When a job that waits for its time, or for a token, can start. */
  get nextAt(): number {
    return Math.ceil(this.now() + this.#requests.idleMs(this.now()));
  }

  succeed(success: PendingSuccess): void {
    this.#unsent.add(success);
  }

  setAside(slot: Slot): void {
    if (this.#busy.delete(slot)) this.#aside.add(slot);
  }

  release(slot: Slot): void {
    if (!this.#busy.delete(slot) && !this.#aside.delete(slot)) return;
    this.#requests.vacated(slot);
    this.#unsent.ended(slot.claim);
  }

  /** Records what has succeeded, and claims jobs of these names: up to `most` from a lane, within slots and limits. */
  async completeAndClaim(names: readonly string[], most: number): Promise<Claims> {
    const worker = this.#worker;
    const { tick } = this.#requests;
    const poll = await this.#store.poll(worker, names);
    await this.#requests.polled(poll, tick);
    const held = new Set(poll.held.map(({ id, claim }) => `${id} ${claim}`));
    const fenced = [...this.#busy, ...this.#aside].filter(({ id, claim }) => !held.has(`${id} ${claim}`));

    for (;;) {
      const successes = this.#unsent.takeSuccesses(Number.POSITIVE_INFINITY);
      for (const { slot } of successes) this.release(slot);
      const spentClaims = this.#unsent.takeSpentClaims([]);
      const wanted = most > 0 ? this.#requests.make(this.now(), this.#busy) : NO_CLAIM;
      const lanes = wanted.lanes.map((lane) => ({ ...lane, max: Math.min(lane.max, most) }));
      if (successes.length + spentClaims.length + lanes.length === 0) return { claimed: [], fenced };

      const claim = ++this.#lastClaim;
      const request = { worker, claim, successes, spentClaims, ...wanted, lanes };
      const answer = await this.#store.completeAndClaim(request);
      for (const success of successes) success.recorded(!answer.refused.includes(success.id));
      answer.claimed.sort((a, b) => a.lane - b.lane || comparePositions(a, b));
      if (this.#requests.answered(request, answer)) return this.completeAndClaim(names, most);
      if (answer.claimed.length === 0) continue;

      this.#unsent.claimed(claim, answer.claimed.length);
      const claimed = answer.claimed.map((job) => {
        const { name, queue, rank } = lanes[job.lane] as LaneRequest;
        const slot = { id: job.id, worker, claim, name, queue, alone: rank === ALONE_RANK };
        this.#busy.add(slot);
        return { slot, job };
      });
      return { claimed, fenced };
    }
  }
}
