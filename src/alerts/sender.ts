import type { Channel } from "../core/alert-settings.js";
import { DeliveryError, resendWaitMs, SEND_LEASE_MS, SEND_TIMEOUT_MS } from "../core/delivery.js";
import { formatDuration } from "../core/duration.js";
import { messageOf } from "../core/errors.js";
import type { Logger } from "../core/logger.js";
import { scrubAndCut } from "../core/redact.js";
import { type ClaimedMessage, claimMessage, recordSend, type SendOutcome } from "../store/outbox.js";
import type { Database } from "../store/store.js";
import { after, Loop } from "../worker/loop.js";

/** Long enough for a healthy receiver to answer, so that a deploy does not repeat the message under way. */
const STOP_GRACE_MS = 1_000;
const MAX_ERROR_CHARS = 300;

/** Delivers one channel's messages, one at a time. Each channel has its own, so one that hangs delays no other. */
export class Sender {
  readonly #loop: Loop;
  #stopping = false;
  #sending: AbortController | undefined;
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
    const cancel = after(STOP_GRACE_MS, () => this.#sending?.abort());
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
    const { alert, messageId } = message;
    const fields = { channel: this.name, incident: alert.data.id, type: alert.type };
    const sending = new AbortController();
    const { signal } = sending;
    this.#sending = sending;
    const timeoutMs = Math.min(SEND_TIMEOUT_MS, leaseLeftMs);
    const cancel = after(timeoutMs, () => sending.abort());
    try {
      // The race frees the sender from a channel that ignores its signal.
      const aborted = new Promise((_, reject) => signal.addEventListener("abort", () => reject(signal.reason)));
      await Promise.race([aborted, this.channel.send(alert, { id: messageId, signal })]);
    } catch (thrown) {
      if (signal.aborted && this.#stopping) return { result: "interrupted" };
      const cause = signal.aborted ? `No answer within ${formatDuration(timeoutMs)}.` : messageOf(thrown);
      const error = scrubAndCut(cause, MAX_ERROR_CHARS);
      const failures = message.failures + 1;
      const retryAfterMs = thrown instanceof DeliveryError ? thrown.retryAfterMs : null;
      const waitMs = Math.max(resendWaitMs(failures, Math.random()), retryAfterMs ?? 0);
      this.logger.warn(
        { ...fields, failures },
        `Could not send an alert to "${this.name}"; trying again in ${formatDuration(waitMs)}. ${error}`,
      );
      return { result: "failed", error, waitMs, retryAfterMs };
    } finally {
      cancel();
      this.#sending = undefined;
    }
    this.logger.debug(fields, `Sent an alert to "${this.name}".`);
    return { result: "sent" };
  }
}
