import { gate } from "../../support/wait.js";

/** Counts the handlers that run at once, by any labels, and holds them until they are let go. */
export function gauge() {
  const now = {};
  const peak = {};
  const started = [];
  const holds = [];
  let open = false;
  return {
    now,
    peak,
    started,
    async run(...labels) {
      started.push(labels[0]);
      for (const label of labels) {
        now[label] = (now[label] ?? 0) + 1;
        peak[label] = Math.max(peak[label] ?? 0, now[label]);
      }
      if (open) {
        await new Promise((resolve) => setTimeout(resolve, Math.random() * 4));
      } else {
        const hold = gate();
        holds.push({ label: labels[0], hold });
        await hold.promise;
      }
      for (const label of labels) now[label]--;
    },
    /** Lets the oldest held handler with this first label end. */
    finish(label) {
      const index = holds.findIndex((each) => each.label === label);
      holds.splice(index, 1)[0].hold.open();
    },
    openAll() {
      open = true;
      for (const { hold } of holds.splice(0)) hold.open();
    },
  };
}

export const times = (count, make = (index) => index) => Array.from({ length: count }, (_, index) => make(index));
