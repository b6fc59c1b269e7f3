import { setTimeout as sleep } from "node:timers/promises";

/** The wait in milliseconds before the next try, or null to give up with this error. It may throw a better one. */
type PauseAfter = (error: unknown, failures: number) => number | null;

/**
 * Calls `attempt` until it succeeds or `pauseAfter` gives up. With `ref: false` the pauses keep no process alive.
 *
 *     await retrying(send, (error, failures) => (isDeadlock(error) && failures < 3 ? backoffMs(failures, 10, 200) : null));
 */
export async function retrying<T>(
  attempt: () => T | Promise<T>,
  pauseAfter: PauseAfter,
  { ref = true } = {},
): Promise<T> {
  for (let failures = 1; ; failures++) {
    try {
      return await attempt();
    } catch (error) {
      const pauseMs = pauseAfter(error, failures);
      if (pauseMs === null) throw error;
      if (pauseMs > 0) await sleep(pauseMs, undefined, { ref });
    }
  }
}

/** `firstMs` after the first failure, and twice as long after each further one, up to `longestMs`. */
export function backoffMs(failures: number, firstMs: number, longestMs: number): number {
  return Math.min(firstMs * 2 ** (failures - 1), longestMs);
}

/** Between half of `ms` and all of it, so that processes which failed together do not all try again together. */
export function jittered(ms: number): number {
  return ms * (0.5 + Math.random() / 2);
}
