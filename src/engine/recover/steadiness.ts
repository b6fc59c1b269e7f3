import type { Witness } from "./rescue.js";

/** Follows how well the database has answered one watchdog. */
export class Steadiness {
  #since = performance.now();
  #sawOutage = false;

  constructor(private readonly workerTimeoutMs: number) {}

  failed(): void {
    this.#since = Number.POSITIVE_INFINITY;
  }

  /** Whatever held this check up, or failed the last one, may have kept workers from renewing too. */
  witness(checkStartedAt: number, uptimeMs: number | null): Witness {
    const now = performance.now();
    if (this.#since > now || now - checkStartedAt > this.workerTimeoutMs / 2) {
      this.#since = now;
      this.#sawOutage = true;
    }
    const restarted = uptimeMs !== null && uptimeMs < this.workerTimeoutMs;
    return { steadyMs: Math.min(now - this.#since, uptimeMs ?? now), sawOutage: this.#sawOutage || restarted };
  }
}
