/** Starts something, and returns the function that stops it. */
type Start = () => () => void;

/** Closed while a process sleeps. Whatever would send the database something runs only while it is open. */
export class Gate {
  readonly #running = new Map<Start, (() => void) | null>();
  #closed = false;

  get closed(): boolean {
    return this.#closed;
  }

  /** Starts it now and at each opening, and stops it at each closing. Returns the function that stops it for good. */
  whileOpen(start: Start): () => void {
    this.#running.set(start, this.#closed ? null : start());
    return () => {
      this.#running.get(start)?.();
      this.#running.delete(start);
    };
  }

  set closed(closed: boolean) {
    if (closed === this.#closed) return;
    this.#closed = closed;
    for (const [start, stop] of this.#running) {
      stop?.();
      this.#running.set(start, closed ? null : start());
    }
  }
}
