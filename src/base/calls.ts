import { UsageError } from "./errors.js";

/** Counts the calls under way, so that closing can wait for them and refuse new ones. */
export class Calls {
  #open = 0;
  #closed = false;
  #onIdle: (() => void) | undefined;

  requireOpen(): void {
    if (this.#closed) throw new UsageError("This warden is closed. Make a new one with createWarden.");
  }

  async track<T>(call: () => Promise<T>): Promise<T> {
    this.requireOpen();
    this.#open++;
    try {
      return await call();
    } finally {
      if (--this.#open === 0) this.#onIdle?.();
    }
  }

  async close(): Promise<void> {
    this.#closed = true;
    if (this.#open === 0) return;
    await new Promise<void>((resolve) => {
      this.#onIdle = resolve;
    });
  }
}
