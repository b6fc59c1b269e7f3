import { formatDuration } from "../base/duration.js";
import { messageOf } from "../base/errors.js";
import type { Logger } from "../base/logger.js";
import { after } from "../base/loop.js";
import { scrubAndCut } from "../base/secrets/scrub.js";
import type { Database } from "../db/store.js";
import { DeliveryError, decideResend, SEND_LEASE_MS, SEND_TIMEOUT_MS, type SendOutcome } from "./delivery.js";
import type { Alert } from "./message.js";
import type { Channel } from "./options.js";
import { type ClaimedMessage, claimMessage, recordSend } from "./outbox.js";

/** Delivers one channel's messages, one at a time. Each channel has its own, so one that hangs delays no other. */
export class Sender {
  /** The messages that the channel has taken. */
  sent = 0;
  #unrecorded: { message: ClaimedMessage; outcome: SendOutcome } | undefined;

  constructor(
    private readonly db: Database,
    readonly to: Omit<Destination, "stopped">,
  ) {}

  /** Resolves to what came of the next message, or to null if none is due. `stopped` ends the send under way. */
  async deliverOne(stopped: AbortSignal): Promise<SendOutcome | null> {
    if (!this.#unrecorded) {
      const leaseEndsAt = performance.now() + SEND_LEASE_MS;
      const message = await this.db.write(() => claimMessage(this.to.name));
      if (!message) return null;
      const timeoutMs = Math.min(SEND_TIMEOUT_MS, leaseEndsAt - performance.now());
      this.#unrecorded = { message, outcome: await send({ ...this.to, stopped }, message, timeoutMs) };
    }
    // The outcome is kept until it is written, so a database that fails now does not cause a second send.
    const { message, outcome } = this.#unrecorded;
    await this.db.write(() => recordSend(message, outcome));
    this.#unrecorded = undefined;
    if (outcome.result === "sent") this.sent++;
    return outcome;
  }
}

/** Long enough for a healthy receiver to answer, so that a deploy does not repeat the message under way. */
export const STOP_GRACE_MS = 1_000;
const MAX_ERROR_CHARS = 300;

export interface Destination {
  name: string;
  channel: Channel;
  logger: Logger;
  /** Ends a send under way, as the process stops. */
  stopped: AbortSignal;
}

export interface Message {
  alert: Alert;
  /** The same on every send of this message, so that a receiver can drop a repeat. */
  messageId: string;
  failures: number;
}

/** One try at one message. It does not reject. */
export async function send(to: Destination, message: Message, timeoutMs: number): Promise<SendOutcome> {
  const { name, channel, logger, stopped } = to;
  const { alert, messageId } = message;
  // With its lease used up, another process may have sent this message and the next. A late copy would arrive out of order.
  if (stopped.aborted || timeoutMs <= 0) return { result: "interrupted" };
  const fields = { channel: name, incident: alert.data.id, type: alert.type };
  const warn = (text: string) =>
    logger.warn(fields, `The channel "${name}" says: ${scrubAndCut(text, MAX_ERROR_CHARS)}`);
  const sending = new AbortController();
  const { signal } = sending;
  const abort = () => sending.abort();
  const cancel = after(timeoutMs, abort);
  stopped.addEventListener("abort", abort);
  try {
    // The race frees the sender from a channel that ignores its signal.
    const aborted = new Promise((_, reject) => signal.addEventListener("abort", () => reject(signal.reason)));
    await Promise.race([aborted, channel.send(alert, { id: messageId, signal, warn })]);
  } catch (thrown) {
    if (stopped.aborted) return { result: "interrupted" };
    const cause = signal.aborted ? `No answer within ${formatDuration(timeoutMs)}.` : messageOf(thrown);
    const error = scrubAndCut(cause, MAX_ERROR_CHARS);
    const failures = message.failures + 1;
    const resend = decideResend(failures, thrown instanceof DeliveryError ? thrown : null, Math.random());
    logger.warn(
      { ...fields, failures },
      `Could not send an alert to "${name}"; trying again in ${formatDuration(resend.waitMs)}. ${error}`,
    );
    return { result: "failed", error, ...resend };
  } finally {
    cancel();
    stopped.removeEventListener("abort", abort);
  }
  logger.debug(fields, `Sent an alert to "${name}".`);
  return { result: "sent" };
}
