interface Timed {
  readonly name: string;
  /** On the clock of `performance.now()`. */
  readonly hardDeadline: number;
}

/**
 * The earliest hard deadline of each job type that runs on the main loop, in memory that a thread can read; 0 for none.
 * Attempts of one type reach their deadlines in the order in which they started, so the earliest takes no search.
 */
export class HardDeadlines {
  readonly shared: BigInt64Array;
  readonly #types: ReadonlyMap<string, { index: number; running: Set<Timed> }>;

  constructor(names: readonly string[]) {
    this.shared = new BigInt64Array(new SharedArrayBuffer(names.length * BigInt64Array.BYTES_PER_ELEMENT));
    this.#types = new Map(names.map((name, index) => [name, { index, running: new Set() }]));
  }

  add(attempt: Timed): void {
    const type = this.#types.get(attempt.name);
    if (type?.running.add(attempt).size === 1) this.#publish(type.index, attempt);
  }

  delete(attempt: Timed): void {
    const type = this.#types.get(attempt.name);
    if (type?.running.delete(attempt)) this.#publish(type.index, type.running.values().next().value);
  }

  #publish(index: number, earliest: Timed | undefined): void {
    Atomics.store(this.shared, index, BigInt(Math.ceil(earliest?.hardDeadline ?? 0)));
  }
}
