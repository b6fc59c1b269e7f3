import { messageOf } from "../../../base/errors.js";
import type { Logger } from "../../../base/logger.js";
import type { Database } from "../../../db/store.js";
import { foldOverflows, type OverflowTotal } from "../../../features/job-alerts/queue-full-rules.js";
import type { Overflow } from "./admission.js";
import { addOverflows } from "./overflows.js";

const WRITE_EVERY_MS = 1_000;

/** Records refusals apart from the refused transaction: the first at once, and later ones together, once a second. */
export class RefusalLog {
  readonly #write: Database["write"];
  readonly #logger: Logger;
  /** Their times are on the clock of `performance.now()`. */
  #unsaved: OverflowTotal[] = [];
  #savedAt = Number.NEGATIVE_INFINITY;
  #timer: NodeJS.Timeout | undefined;

  constructor(write: Database["write"], logger: Logger) {
    this.#write = write;
    this.#logger = logger;
  }

  async note(refusal: Overflow): Promise<void> {
    const now = performance.now();
    this.#unsaved = foldOverflows([...this.#unsaved, { ...refusal, firstAt: now, lastAt: now }]);
    const waitMs = this.#savedAt + WRITE_EVERY_MS - now;
    if (waitMs <= 0) await this.flush();
    else this.#timer ??= setTimeout(() => this.flush(), waitMs);
  }

  /** Never rejects: the caller is to hear of its refusal, whatever becomes of the record. */
  async flush(): Promise<void> {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    const refusals = this.#unsaved.splice(0);
    if (refusals.length === 0) return;
    const now = performance.now();
    this.#savedAt = now;
    const relative = refusals.map((each) => ({ ...each, firstAt: each.firstAt - now, lastAt: each.lastAt - now }));
    try {
      await this.#write(() => addOverflows(relative));
    } catch (error) {
      this.#unsaved = foldOverflows([...this.#unsaved, ...refusals]);
      const queues = refusals.map((each) => each.queue);
      this.#logger.warn({ queues }, `Could not record that a full queue refused jobs: ${messageOf(error)}`);
    }
  }
}
