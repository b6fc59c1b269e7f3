import { randomUUID } from "node:crypto";
import { after, Loop } from "../base/loop.js";
import { SEND_TIMEOUT_MS } from "./delivery.js";
import type { Alert } from "./message.js";
import { type Destination, type Message, STOP_GRACE_MS, send } from "./send.js";

/** The latest are kept, since they say how things stand. */
const MAX_WAITING = 20;

/** Delivers to one channel from memory, in order and with retries. It is for alerts that cannot be stored. */
export class DirectLine {
  readonly #stopped = new AbortController();
  readonly #destination: Destination;
  readonly #loop: Loop;
  readonly #waiting: Message[] = [];
  #nextAt = 0;
  failing = false;

  constructor(destination: Omit<Destination, "stopped">) {
    this.#destination = { ...destination, stopped: this.#stopped.signal };
    const { name, logger } = destination;
    this.#loop = new Loop({ task: `deliver alerts to "${name}"`, logger, runOnce: () => this.#deliverOne() });
  }

  add(alert: Alert): void {
    this.#waiting.push({ alert, messageId: `msg_${randomUUID()}`, failures: 0 });
    // The first may be under way.
    if (this.#waiting.length > MAX_WAITING) this.#waiting.splice(1, 1);
    this.#loop.wake();
  }

  async stop(): Promise<void> {
    const cancel = after(STOP_GRACE_MS, () => this.#stopped.abort());
    await this.#loop.stop();
    cancel();
    const { name, logger } = this.#destination;
    for (const { alert } of this.#waiting.splice(0)) {
      logger.error(
        { channel: name, type: alert.type },
        `Stopped before "${name}" got this alert: ${alert.data.summary}`,
      );
    }
  }

  async #deliverOne(): Promise<number> {
    const [message] = this.#waiting;
    if (!message) return Number.POSITIVE_INFINITY;
    if (performance.now() < this.#nextAt) return this.#nextAt - performance.now();
    const outcome = await send(this.#destination, message, SEND_TIMEOUT_MS);
    this.failing = outcome.result === "failed" && outcome.failing;
    if (outcome.result === "sent") this.#waiting.shift();
    if (outcome.result === "failed") {
      message.failures++;
      this.#nextAt = performance.now() + outcome.waitMs;
    }
    return 0;
  }
}
