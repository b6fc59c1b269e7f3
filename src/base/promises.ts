/** Node fires a longer timer at once. */
export const LONGEST_TIMER_MS = 2 ** 31 - 1;

/** `instanceof Promise` misses the promises of `async` functions once Bluebird or zone.js has replaced the global. */
export function isThenable<Value>(value: Value | PromiseLike<Value>): value is PromiseLike<Value> {
  return typeof (value as { then?: unknown } | null | undefined)?.then === "function";
}

/** Goes on at once with a value that is ready, so that synchronous work stays synchronous. */
export function andThen<Value, Next>(
  value: Value | PromiseLike<Value>,
  next: (value: Value) => Next | Promise<Next>,
): Next | Promise<Next> {
  return isThenable(value) ? Promise.resolve(value).then(next) : next(value);
}

/** For an answer that nobody will wait for. Its rejection would otherwise go unhandled and end the process. */
export function abandon(value: unknown): void {
  if (isThenable(value)) Promise.resolve(value).catch(() => {});
}

/** The promise's outcome, or the error from `late` if it has none after `ms`. The work behind it is not stopped. */
export function within<T>(ms: number, promise: Promise<T>, late: () => Error): Promise<T> {
  return new Promise((resolve, reject) => {
    // If the event loop was blocked, the answer may be waiting in the socket: let it be read first.
    const timer = setTimeout(() => setImmediate(() => reject(late())), Math.min(Math.max(ms, 0), LONGEST_TIMER_MS));
    promise.then(resolve, reject).finally(() => clearTimeout(timer));
  });
}
