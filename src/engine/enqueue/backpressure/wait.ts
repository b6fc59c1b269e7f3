import { setTimeout as sleep } from "node:timers/promises";
import { backoffMs, jittered } from "../../../base/retrying.js";
import type { EnqueueStore } from "../../store.js";
import { Refused } from "./admission.js";

const LONGEST_PAUSE_MS = 250;

/** The pause before asking a full queue again. It is uneven, so that producers do not all ask together. */
export function pauseBefore(tries: number): number {
  return jittered(backoffMs(tries + 1, 10, LONGEST_PAUSE_MS));
}

/**
 * Sends a call, and again while its queue says to wait. A refusal that stands is recorded and thrown as a
 * `QueueFullError`. `mayWait` is false for a call that holds a connection.
 */
export async function untilAdmitted<T>(store: EnqueueStore, mayWait: boolean, send: () => Promise<T>): Promise<T> {
  const startedAt = performance.now();
  for (let tries = 0; ; tries++) {
    try {
      return await send();
    } catch (error) {
      if (!(error instanceof Refused)) throw error;
      const { admission, refusal } = error;
      const waitedMs = performance.now() - startedAt;
      const leftMs = mayWait && admission.whenFull === "wait" ? admission.waitTimeoutMs - waitedMs : 0;
      if (refusal.waitMs === null || refusal.waitMs >= leftMs) {
        await store.noteRefusal(error.overflow);
        throw error.toError(tries > 0 ? waitedMs : 0);
      }
      await sleep(Math.min(refusal.waitMs || pauseBefore(tries), leftMs, LONGEST_PAUSE_MS));
    }
  }
}
