interface Timer {
  at: number;
  fire(): void;
}

/** Epoch milliseconds that stand still until they are moved. */
export class FakeClock {
  readonly #timers = new Set<Timer>();
  #now: number;

  constructor(start: number) {
    this.#now = start;
  }

  readonly now = (): number => this.#now;

  /** When the earliest timer is due; Infinity if there is none. */
  get nextAt(): number {
    let next = Number.POSITIVE_INFINITY;
    for (const { at } of this.#timers) next = Math.min(next, at);
    return next;
  }

  /** Returns the function that cancels it. */
  after(ms: number, fire: () => void): () => void {
    const timer = { at: this.#now + Math.ceil(ms), fire };
    this.#timers.add(timer);
    return () => this.#timers.delete(timer);
  }

  moveTo(time: number): void {
    this.#now = time;
  }

  /** Returns whether any timer was due. */
  fireDue(): boolean {
    const due = [...this.#timers].filter(({ at }) => at <= this.#now);
    for (const timer of due) if (this.#timers.delete(timer)) timer.fire();
    return due.length > 0;
  }
}
