import { getHeapStatistics } from "node:v8";
import { UsageError } from "../../base/errors.js";

/** Limits on what a handler holds in memory grow with this, since a fixed one would refuse what a large heap can do. */
export const HEAPS = Math.max(1, Math.floor(getHeapStatistics().heap_size_limit / (256 * 2 ** 20)));
/** Each holds about three kilobytes while it waits, and several times that once it is under way. */
export const MOST_OPEN_WRITES = 25_000 * HEAPS;
const MOST_UNDER_WAY = 32;

interface Waiter {
  start(): void;
  next?: Waiter;
}

/** Lets a handler's enqueues and emits through a few at a time, in their order, however many it starts at once. */
export class WriteTurns {
  #open = 0;
  #first: Waiter | undefined;
  #last: Waiter | undefined;

  /** To be called outside any promise. A rejection would let the loop that makes the calls go on, and fill the heap. */
  throwIfFull(): void {
    if (this.#open < MOST_OPEN_WRITES) return;
    throw new UsageError(
      `A job can have at most ${MOST_OPEN_WRITES.toLocaleString("en")} calls of ctx.enqueue and ctx.emit open at once ` +
        "with a heap of this size. Await them in smaller groups, or use ctx.enqueueBatch.",
    );
  }

  async take<T>(write: () => Promise<T>): Promise<T> {
    if (++this.#open > MOST_UNDER_WAY) await new Promise<void>((start) => this.#join({ start }));
    try {
      return await write();
    } finally {
      const waiter = this.#first;
      this.#first = waiter?.next;
      this.#open--;
      waiter?.start();
    }
  }

  #join(waiter: Waiter): void {
    if (this.#first && this.#last) this.#last.next = waiter;
    else this.#first = waiter;
    this.#last = waiter;
  }
}
