import { MINUTE } from "./duration.js";

type LogMethod = (fields: object, message: string) => void;

/** What jobwarden needs from a logger. pino fits as it is. */
export interface Logger {
  /** Gets detail that helps to trace a fault. */
  debug: LogMethod;
  /** Gets the ordinary course of events. */
  info: LogMethod;
  /** Gets what may need attention. */
  warn: LogMethod;
  /** Gets what has failed. */
  error: LogMethod;
}

const ignore = (): void => {};

export const silentLogger: Logger = { debug: ignore, info: ignore, warn: ignore, error: ignore };

/** Keeps a fault that lasts from filling the log: `if (throttle.allows()) logger.warn(…)`. */
export class LogThrottle {
  readonly #everyMs: number;
  #loggedAt = Number.NEGATIVE_INFINITY;

  constructor(everyMs = MINUTE) {
    this.#everyMs = everyMs;
  }

  /** True the first time, and then at most once in `everyMs`. */
  allows(): boolean {
    const now = performance.now();
    if (now - this.#loggedAt < this.#everyMs) return false;
    this.#loggedAt = now;
    return true;
  }

  /** The fault is over, so the next one is logged at once. */
  reset(): void {
    this.#loggedAt = Number.NEGATIVE_INFINITY;
  }
}
