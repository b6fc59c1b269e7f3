// Lets this process skip ahead in time. Import it before whatever sets timers.
const real = { setTimeout, clearTimeout, now: performance.now.bind(performance), dateNow: Date.now };
const pending = new Map();
let skippedMs = 0;

performance.now = () => real.now() + skippedMs;
Date.now = () => Math.round(real.dateNow() + skippedMs);

globalThis.setTimeout = (callback, ms = 0, ...args) => {
  const fire = () => {
    clearTimeout(timer);
    callback(...args);
  };
  const timer = real.setTimeout(fire, ms);
  pending.set(timer, { at: performance.now() + ms, fire });
  return timer;
};
globalThis.clearTimeout = (timer) => {
  pending.delete(timer);
  real.clearTimeout(timer);
};

/** Moves to the next timer and fires it. `alongside(ms)` is to move other clocks by as much. */
export async function skipToNextTimer(alongside) {
  const [next] = [...pending.values()].sort((a, b) => a.at - b.at);
  const ms = Math.max(0, Math.ceil(next.at - performance.now()));
  await alongside(ms);
  skippedMs += ms;
  // The others would come late by all that was skipped, but are reached by the next skips.
  for (const { at, fire } of [...pending.values()]) if (at <= performance.now()) fire();
}
