/** Node fires a longer timer at once. */
export const LONGEST_TIMER_MS = 2 ** 31 - 1;

/** The promise's outcome, or the error from `late` if it has none after `ms`. The work behind it is not stopped. */
export function within<T>(ms: number, promise: Promise<T>, late: () => Error): Promise<T> {
  return new Promise((resolve, reject) => {
    // If the event loop was blocked, the answer may be waiting in the socket: let it be read first.
    const timer = setTimeout(() => setImmediate(() => reject(late())), Math.min(Math.max(ms, 0), LONGEST_TIMER_MS));
    promise.then(resolve, reject).finally(() => clearTimeout(timer));
  });
}
