import { UsageError } from "../base/errors.js";
import type { FakeClock } from "./fake-clock.js";
import type { Faults } from "./faults.js";
import { type HandWatchdog, LONGEST_STRIDE_MS } from "./hand-watchdog.js";
import type { HandWorker } from "./hand-worker.js";

const SHORTEST_STRIDE_MS = 60_000;

interface TimelineParts {
  clock: FakeClock;
  worker: HandWorker;
  watchdog: HandWatchdog;
  faults: Faults;
  renewLease(): Promise<unknown>;
}

/** Takes the worker and the watchdog through time, from one moment at which something falls due to the next. */
export class Timeline {
  readonly #parts: TimelineParts;
  #driving = false;
  #activeAt: number;
  #checkAt = 0;

  constructor(parts: TimelineParts) {
    this.#parts = parts;
    this.#activeAt = parts.clock.now();
  }

  runOnly(job: { name: string; id: string }): Promise<void> {
    return this.#drive(job, () => this.#catchUp());
  }

  drain(): Promise<void> {
    return this.#drive(null, () => {
      this.#parts.worker.expectSigns();
      return this.#catchUp();
    });
  }

  advance(ms: number): Promise<void> {
    const { clock, worker } = this.#parts;
    return this.#drive(null, async () => {
      const end = clock.now() + ms;
      await this.#catchUp();
      while (clock.now() < end) {
        const checkAt = Math.min(end, this.#checkAt);
        clock.moveTo(Math.min(checkAt, clock.nextAt));
        // Most timers only let a handler look at its throttle, which calls for no check.
        if (clock.now() === checkAt || (await worker.settle({ look: false }))) await this.#catchUp();
        else this.#checkAt = Math.min(this.#checkAt, worker.nextAt);
      }
    });
  }

  async #drive(only: { name: string; id: string } | null, drive: () => Promise<void>): Promise<void> {
    if (this.#driving) throw new UsageError("Another call of run, drain or advance is under way. Await it first.");
    this.#driving = true;
    try {
      await this.#parts.worker.during(only, drive);
    } finally {
      this.#driving = false;
    }
    this.#parts.faults.throwIfMissed();
  }

  /** Does all that is due now. A check can make jobs, and a job can give the next check work. */
  async #catchUp(): Promise<void> {
    const { clock, worker, watchdog, renewLease } = this.#parts;
    const now = clock.now();
    await renewLease();
    let active = await worker.settle({ look: true });
    let dueAt = await watchdog.check(now);
    while (await worker.settle({ look: true })) {
      active = true;
      dueAt = await watchdog.check(now);
    }
    if (active) this.#activeAt = now;
    // Rules about rates and ages have no deadline. Looking less often the longer nothing happens keeps a month cheap.
    const strideMs = Math.min(Math.max((now - this.#activeAt) / 4, SHORTEST_STRIDE_MS), LONGEST_STRIDE_MS);
    this.#checkAt = Math.ceil(Math.min(dueAt, worker.nextAt, now + strideMs));
  }
}
