import { performance } from "node:perf_hooks";
import { setTimeout as sleep } from "node:timers/promises";

type Falsy = false | 0 | "" | null | undefined;

/** Polls until the condition gives a truthy value, and returns that value. An error it throws fails the wait. */
export async function until<T>(condition: () => T | Falsy | Promise<T | Falsy>, { timeout = 20_000 } = {}): Promise<T> {
  const deadline = performance.now() + timeout;
  for (let pauseMs = 10; ; pauseMs = Math.min(1.3 * pauseMs, 100)) {
    const value = await condition();
    if (value) return value;
    if (performance.now() >= deadline) throw new Error(`Still not true after ${timeout} ms: ${condition}`);
    await sleep(pauseMs);
  }
}

/** A promise that the test resolves, to hold a handler at a known point. */
export function gate<T = void>() {
  let open!: (value: T) => void;
  const promise = new Promise<T>((resolve) => {
    open = resolve;
  });
  return { promise, open };
}
