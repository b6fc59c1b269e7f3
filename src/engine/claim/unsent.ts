import type { Success } from "./claim.js";

const RESULT_CHARACTERS_AT_ONCE = 8_000_000;
/** PostgreSQL searches the list for each of them, and calls of `runMany` can end tens of thousands together. */
const SUCCESSES_AT_ONCE = 1_000;

/** What a worker has yet to tell the database: its successes, and the claims of which no job is left. */
export class Unsent<S extends Success> {
  #successes: S[] = [];
  #spentClaims: number[] = [];
  readonly #jobsLeft = new Map<number, number>();

  get successes(): readonly S[] {
    return this.#successes;
  }

  claimed(claim: number, jobs: number): void {
    this.#jobsLeft.set(claim, jobs);
  }

  /** One of the claim's jobs has ended. */
  ended(claim: number): void {
    const left = (this.#jobsLeft.get(claim) ?? 1) - 1;
    if (left > 0) {
      this.#jobsLeft.set(claim, left);
    } else {
      this.#jobsLeft.delete(claim);
      this.#spentClaims.push(claim);
    }
  }

  add(success: S): void {
    this.#successes.push(success);
  }

  /** The oldest successes that one call can carry. It speaks for one worker id, and for one attempt at each job. */
  takeSuccesses(most: number): S[] {
    const worker = this.#successes[0]?.worker;
    const ids = new Set<string>();
    let size = 0;
    for (const success of this.#successes) {
      if (ids.size === Math.min(most, SUCCESSES_AT_ONCE) || size > RESULT_CHARACTERS_AT_ONCE) break;
      if (success.worker !== worker || ids.has(success.id)) break;
      ids.add(success.id);
      size += success.result?.length ?? 0;
    }
    return this.#successes.splice(0, ids.size);
  }

  /**
   * The claims that may be deleted. On PostgreSQL a claim's row is how a watchdog finds its running jobs, so it must
   * stay until the last of their successes is recorded.
   */
  takeSpentClaims(underWay: readonly Success[]): number[] {
    const unrecorded = new Set([...underWay, ...this.#successes].map(({ claim }) => claim));
    const spent = this.#spentClaims;
    this.#spentClaims = spent.filter((claim) => unrecorded.has(claim));
    return spent.filter((claim) => !unrecorded.has(claim));
  }

  /** After a call that failed. */
  putBack({ successes, spentClaims }: { successes: readonly S[]; spentClaims: readonly number[] }): void {
    this.#successes = [...successes, ...this.#successes];
    this.#spentClaims.push(...spentClaims);
  }
}
