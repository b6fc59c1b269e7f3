import { onTestFinished } from "vitest";

/** Puts this process's `performance.now()` ahead until the test ends. Timers and the database's clock keep their pace. */
export function skippableClock() {
  const real = performance.now.bind(performance);
  let aheadMs = 0;
  performance.now = () => real() + aheadMs;
  onTestFinished(() => void Reflect.deleteProperty(performance, "now"));
  return (ms: number) => {
    aheadMs += ms;
  };
}

/** Lets deadlines run out 25 times as fast, until the call has ended. */
export function hurried<T>(call: Promise<T>): Promise<T> {
  const timer = setInterval(skippableClock(), 10, 240);
  return call.finally(() => clearInterval(timer));
}
