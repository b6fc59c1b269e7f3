import { JobwardenError } from "./errors.js";

export const SEND_TIMEOUT_MS = 15_000;

/** Longer than a send may take, so a message has one sender at a time. */
export const SEND_LEASE_MS = 20_000;

/** A message that has waited this long shows in `status`, even if no send has failed. */
export const OVERDUE_MS = 60_000;

export const GIVE_UP_AFTER_MS = 7 * 86_400_000;

const FIRST_RETRY_MS = 1_000;
const LONGEST_RETRY_MS = 10 * 60_000;

/** A channel did not take an alert. The message is stored and logged, so it names neither the URL nor the reply. */
export class DeliveryError extends JobwardenError {
  override name = "DeliveryError";

  constructor(
    message: string,
    /** The wait that the other side asked for. */
    readonly retryAfterMs: number | null = null,
  ) {
    super(message);
  }
}

/** The wait after a message's nth failed send. `random` is from 0 to 1. */
export function resendWaitMs(failures: number, random: number): number {
  return Math.round(Math.min(LONGEST_RETRY_MS, FIRST_RETRY_MS * 2 ** (failures - 1)) * (0.75 + random / 2));
}
