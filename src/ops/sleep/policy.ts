/** The times are the database's, and Infinity where nothing is due. */
interface Outlook {
  now: number;
  dueAt: readonly number[];
  wakeEveryMs: number;
  shortestMs: number;
}

/**
 * When a process that falls asleep now has to be back, or null if that is too soon to be worth it. The regular wakes are
 * multiples of `wakeEvery`, so that all processes wake the database together.
 */
export function wakeTime({ now, dueAt, wakeEveryMs, shortestMs }: Outlook): number | null {
  const regular = Math.ceil((now + shortestMs) / wakeEveryMs) * wakeEveryMs;
  const at = Math.ceil(Math.min(regular, ...dueAt));
  return at - now >= shortestMs ? at : null;
}
