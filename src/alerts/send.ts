import { formatDuration } from "../base/duration.js";
import { messageOf } from "../base/errors.js";
import type { Logger } from "../base/logger.js";
import { after } from "../base/loop.js";
import { scrubAndCut } from "../base/secrets/redact.js";
import { DeliveryError, decideResend, type SendOutcome } from "./delivery.js";
import type { Alert } from "./message.js";
import type { Channel } from "./options.js";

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
  if (stopped.aborted) return { result: "interrupted" };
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
