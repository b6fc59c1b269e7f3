import type { Logger } from "../base/logger.js";
import { after, Loop } from "../base/loop.js";
import type { Database } from "../db/store.js";
import { SEND_LEASE_MS, SEND_TIMEOUT_MS, type SendOutcome } from "./delivery.js";
import type { Channel } from "./options.js";
import { type ClaimedMessage, claimMessage, recordSend } from "./outbox.js";
import { STOP_GRACE_MS, send } from "./send.js";

/** Delivers one channel's messages, one at a time. Each channel has its own, so one that hangs delays no other. */
export class Sender {
  readonly #loop: Loop;
  readonly #stopped = new AbortController();
  #stopping = false;
  #unrecorded: { message: ClaimedMessage; outcome: SendOutcome } | undefined;

  constructor(
    private readonly name: string,
    private readonly channel: Channel,
    private readonly db: Database,
    private readonly logger: Logger,
  ) {
    let started = false;
    this.#loop = new Loop({
      task: `deliver alerts to "${name}"`,
      logger,
      runOnce: async () => {
        // A loop runs once as it starts, but only a wake says that there is something to send.
        if (started) return this.#deliverOne();
        started = true;
        return Number.POSITIVE_INFINITY;
      },
    });
  }

  wake(): void {
    this.#loop.wake();
  }

  async stop(): Promise<void> {
    this.#stopping = true;
    const cancel = after(STOP_GRACE_MS, () => this.#stopped.abort());
    await this.#loop.stop();
    cancel();
  }

  async #deliverOne(): Promise<number> {
    if (!this.#unrecorded) {
      const leaseEndsAt = performance.now() + SEND_LEASE_MS;
      const message = await this.db.write(() => claimMessage(this.name));
      if (!message) return Number.POSITIVE_INFINITY;
      this.#unrecorded = { message, outcome: await this.#send(message, leaseEndsAt - performance.now()) };
    }
    // The outcome is kept until it is written, so a database that fails now does not cause a second send.
    const { message, outcome } = this.#unrecorded;
    await this.db.write(() => recordSend(message, outcome));
    this.#unrecorded = undefined;
    return 0;
  }

  async #send(message: ClaimedMessage, leaseLeftMs: number): Promise<SendOutcome> {
    // Past its lease, another process may have sent this message and the next; a late copy would arrive out of order.
    if (this.#stopping || leaseLeftMs <= 0) return { result: "interrupted" };
    const { name, channel, logger } = this;
    const destination = { name, channel, logger, stopped: this.#stopped.signal };
    return await send(destination, message, Math.min(SEND_TIMEOUT_MS, leaseLeftMs));
  }
}
