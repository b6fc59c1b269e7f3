import { nextTurn } from "../origin.js";

/** Gives recorded outcomes back in the order in which they first came, so that a race has the same winner. */
export class ReplayOrder {
  /** The earliest last. */
  readonly #waiting: { order: number; release(): void }[] = [];
  #releasing: Promise<void> | undefined;

  turn(order: number): Promise<void> {
    return new Promise((release) => {
      this.#waiting.push({ order, release });
      this.#releasing ??= this.#release();
    });
  }

  /** Resolves once the handler has had every outcome that it can ask for without waiting for anything else. */
  drained(): Promise<void> {
    this.#releasing ??= this.#release();
    return this.#releasing;
  }

  /** One in each turn of the event loop, in which the handler gets as far as its next step. */
  async #release(): Promise<void> {
    for (let sorted = 0; ; sorted = this.#waiting.length) {
      await nextTurn();
      if (this.#waiting.length > sorted) this.#waiting.sort((a, b) => b.order - a.order);
      const next = this.#waiting.pop();
      if (!next) break;
      next.release();
    }
    this.#releasing = undefined;
  }
}
