import { setTimeout as sleep } from "node:timers/promises";

/** Asks until the answer is truthy. An error counts as a no, and the last one is the cause of the timeout. */
export async function until(what, ask, timeoutMs = 60_000) {
  let cause;
  for (const deadline = performance.now() + timeoutMs; performance.now() < deadline; await sleep(50)) {
    try {
      const answer = await ask();
      if (answer) return answer;
    } catch (error) {
      cause = error;
    }
  }
  throw new Error(`Waited ${timeoutMs / 1000} s in vain for ${what}.`, { cause });
}
