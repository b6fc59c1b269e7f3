import { messageOf } from "../base/errors.js";
import { LogThrottle } from "../base/log-throttle.js";
import type { Logger } from "../base/logger.js";
import { scrub } from "../base/secrets/scrub.js";
import { isCodeFault } from "../db/faults.js";

const REPEAT_LOG_MS = 600_000;

/** One try at a check. A part is a rule, an incident or the digests, named so as to finish "Could not check …". */
export interface Round {
  skipped: ReadonlySet<string>;
  running: string | null;
}

/**
 * Keeps a part that throws out of the checks for a while. A failed statement ends its whole transaction, so the check
 * cannot catch it, and is repeated without that part.
 */
export class Quarantine {
  readonly #broken = new Map<string, { retryAt: number; throttle: LogThrottle }>();

  constructor(
    private readonly logger: Logger,
    private readonly retryMs: number,
  ) {}

  get empty(): boolean {
    return this.#broken.size === 0;
  }

  get retryDue(): boolean {
    return [...this.#broken.values()].some(({ retryAt }) => retryAt <= performance.now());
  }

  /** `check` resolves to null when it was another process's turn. */
  async run<T>(check: (round: Round) => Promise<T | null>): Promise<T | null> {
    const resting = [...this.#broken].filter(([, { retryAt }]) => retryAt > performance.now());
    const skipped = new Set(resting.map(([part]) => part));
    for (;;) {
      const round: Round = { skipped, running: null };
      try {
        const result = await check(round);
        if (result !== null) this.#releaseAllBut(skipped);
        return result;
      } catch (error) {
        if (round.running === null || skipped.has(round.running) || !isCodeFault(error)) throw error;
        skipped.add(round.running);
        this.#admit(round.running, error);
      }
    }
  }

  #admit(part: string, error: unknown): void {
    const throttle = this.#broken.get(part)?.throttle ?? new LogThrottle(REPEAT_LOG_MS);
    if (throttle.allows()) {
      this.logger.error(
        {},
        `Could not check ${part}; the rest goes on, and it is tried again. ${scrub(messageOf(error))}`,
      );
    }
    this.#broken.set(part, { retryAt: performance.now() + this.retryMs, throttle });
  }

  #releaseAllBut(skipped: ReadonlySet<string>): void {
    for (const part of this.#broken.keys()) {
      if (skipped.has(part)) continue;
      this.#broken.delete(part);
      this.logger.info({}, `Checking ${part} works again.`);
    }
  }
}
