import { setTimeout as sleep } from "node:timers/promises";
import { after } from "./loop.js";

/** The time that an attempt and its handler go by. */
export interface Clock {
  /** Milliseconds from any start. */
  now(): number;
  /** Returns the function that cancels it. */
  after(ms: number, fire: () => void): () => void;
  /** A wait of the handler's, which keeps no process alive. */
  sleep(ms: number): Promise<void>;
}

export const systemClock: Clock = {
  now: () => performance.now(),
  after,
  sleep: (ms) => sleep(ms, undefined, { ref: false }),
};
