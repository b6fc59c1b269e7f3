import { messageOf } from "./errors.js";
import type { Health, TaskKind } from "./health.js";
import { type Logger, LogThrottle } from "./logger.js";
import { LONGEST_TIMER_MS } from "./promises.js";
import { backoffMs, jittered } from "./retrying.js";
import { scrub } from "./secrets/scrub.js";

const LONGEST_BACKOFF_MS = 5_000;

interface LoopOptions {
  /** Finishes the sentence "Could not …", such as "renew the lease". */
  task: string;
  logger: Logger;
  /** Hears how each round went. */
  health?: Health | undefined;
  kind?: TaskKind;
  /** One round. It resolves to the wait before the next, or to Infinity to wait for `wake`. */
  runOnce: () => Promise<number>;
  /** For a loop that must be back sooner after an outage than the usual 5 s. */
  longestBackoffMs?: number;
}

/** A timer that also holds beyond the 24.8 days at which Node's overflows. Returns the function that cancels it. */
export function after(ms: number, fire: () => void): () => void {
  let timer: NodeJS.Timeout;
  const arm = (left: number): void => {
    timer =
      left > LONGEST_TIMER_MS ? setTimeout(arm, LONGEST_TIMER_MS, left - LONGEST_TIMER_MS) : setTimeout(fire, left);
  };
  arm(ms);
  return () => clearTimeout(timer);
}

/** The supervisor of every background loop: it logs failures sparingly, backs off, and never dies. */
export class Loop {
  readonly #options: LoopOptions;
  readonly #ended: Promise<void>;
  readonly #throttle = new LogThrottle();
  #stopping = false;
  #woken = false;
  #failures = 0;
  #interrupt: (() => void) | undefined;

  constructor(options: LoopOptions) {
    this.#options = options;
    // The first round waits a tick, so that its owner has finished its own construction.
    this.#ended = Promise.resolve().then(() => this.#run());
  }

  /** Starts the next round now, unless the loop is backing off after a failure. */
  wake(): void {
    this.#woken = true;
    if (this.#failures === 0) this.#interrupt?.();
  }

  /** Resolves once the round under way has ended. */
  stop(): Promise<void> {
    this.#stopping = true;
    this.#interrupt?.();
    return this.#ended;
  }

  async #run(): Promise<void> {
    const gate = this.#options.health?.gate;
    const leaveGate = gate?.whileOpen(() => {
      this.#interrupt?.();
      return () => {};
    });
    while (!this.#stopping) {
      this.#woken = false;
      const waitMs = gate?.closed ? Number.POSITIVE_INFINITY : await this.#round();
      if (this.#stopping || (this.#failures === 0 && (this.#woken || waitMs <= 0))) continue;
      await new Promise<void>((resolve) => {
        const cancel = Number.isFinite(waitMs) ? after(waitMs, resolve) : undefined;
        this.#interrupt = () => {
          cancel?.();
          resolve();
        };
      });
      this.#interrupt = undefined;
    }
    leaveGate?.();
  }

  async #round(): Promise<number> {
    const { task, logger, health, kind, runOnce, longestBackoffMs = LONGEST_BACKOFF_MS } = this.#options;
    try {
      const waitMs = await (health ? health.watch(task, runOnce, kind) : runOnce());
      if (this.#failures > 0) logger.info({ failures: this.#failures }, `Able to ${task} again.`);
      this.#failures = 0;
      this.#throttle.reset();
      return waitMs;
    } catch (error) {
      this.#failures++;
      if (this.#throttle.allows()) {
        logger.error({ failures: this.#failures }, `Could not ${task}; trying again. ${scrub(messageOf(error))}`);
      }
      return jittered(backoffMs(this.#failures, 100, Math.min(LONGEST_BACKOFF_MS, longestBackoffMs)));
    }
  }
}
