import { setImmediate } from "node:timers";
import type { Clock } from "../../base/clock.js";
import { UsageError } from "../../base/errors.js";
import type { Stop } from "./link.js";
import { WriteTurns } from "./write-turns.js";

/** The calls on `ctx` that are under way. A handler that does not wait for one must not succeed while that one fails. */
export class LooseCalls {
  readonly writes = new WriteTurns();
  readonly #open = new Set<{ what: string }>();
  #lost: { thrown: unknown } | undefined;
  #closing: Promise<void> | undefined;
  #onIdle: (() => void) | undefined;

  /** Hears of each call that gives the handler its outcome. */
  onEnd: (() => void) | undefined;

  get busy(): boolean {
    return this.#open.size > 0;
  }

  get closed(): boolean {
    return this.#closing !== undefined;
  }

  /** `what` is such as `step "Charge"`. */
  async track<T>(what: string, run: () => Promise<T>): Promise<T> {
    const call = { what };
    this.#open.add(call);
    try {
      return await run();
    } catch (thrown) {
      if (this.closed) this.#lose(thrown);
      throw thrown;
    } finally {
      this.#open.delete(call);
      this.onEnd?.();
      // A loop that nobody awaits makes its next call a few promises later, and that one must be refused in time.
      if (this.closed) setImmediate(() => this.#open.size === 0 && this.#onIdle?.());
    }
  }

  #lose(thrown: unknown): void {
    this.#lost ??= { thrown };
  }

  /** One step's error ends a Promise.all while its siblings run. Cut off at once, they would run again or be in doubt. */
  close(graceMs: number, stop: Stop, clock: Clock): Promise<void> {
    this.#closing ??= new Promise((resolve) => {
      if (this.#open.size === 0) return resolve();
      const cancelTimer = clock.after(graceMs, () => {
        const [call] = this.#open;
        if (call) this.#lose(new UsageError(`The handler returned while ${call.what} was still running. Await it.`));
        stop.abort(new DOMException("The handler ended while this step was still running.", "AbortError"));
        resolve();
      });
      this.#onIdle = () => {
        cancelTimer();
        resolve();
      };
    });
    return this.#closing;
  }

  throwIfLost(): void {
    if (this.#lost) throw this.#lost.thrown;
  }
}
