// Not the globals, which a test runner's fake timers replace.
import { clearInterval, setInterval } from "node:timers";

/** The time that a worker gets to write a heartbeat and an outcome. */
export const WRITE_ALLOWANCE_MS = 2_000;
const LOOK_EVERY_MS = 250;

/**
 * Notices when this process was blocked or frozen. Its own jobs' progress is then still on its way to the database, so
 * they look stuck although they have moved. Whatever enforces timeouts asks here first.
 */
export class Standstills {
  readonly #timer = setInterval(() => this.#look(), LOOK_EVERY_MS).unref();
  #lookedAt = performance.now();
  #caughtUpAt = 0;

  /** The jobs of this process may not have written their progress yet. */
  get recent(): boolean {
    this.#look();
    return this.#lookedAt < this.#caughtUpAt;
  }

  stop(): void {
    clearInterval(this.#timer);
  }

  #look(): void {
    const now = performance.now();
    if (now - this.#lookedAt > WRITE_ALLOWANCE_MS) this.#caughtUpAt = now + WRITE_ALLOWANCE_MS;
    this.#lookedAt = now;
  }
}
