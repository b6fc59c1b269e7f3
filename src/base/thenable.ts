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
