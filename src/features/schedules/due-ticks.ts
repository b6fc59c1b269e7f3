import { type Cadence, nextAfter } from "../../base/cadence.js";

/** Ticks in a row. */
export interface TickSpan {
  at: number;
  lastAt: number;
  count: number;
  /** There were too many to count, so `count` is a lower bound. */
  atLeast: boolean;
}

export interface DueTicks {
  /** The latest ones, oldest first. */
  recent: number[];
  /** Those before them. */
  earlier: TickSpan | null;
  nextAt: number;
}

/** A cron expression's ticks can only be counted one by one. */
const MOST_COUNTED = 1_000;

/** The ticks from `cursor`, which is one, up to and with `now`. Its cost is bounded however long ago that was. */
export function dueTicks(cadence: Cadence, cursor: number, now: number, keep: number): DueTicks {
  const counted: number[] = [];
  let nextAt = cursor;
  for (; nextAt <= now && counted.length < MOST_COUNTED; nextAt = nextAfter(cadence, nextAt)) counted.push(nextAt);

  const latest: number[] = [];
  for (let by = now; nextAt <= by && latest.length <= keep; by = (latest[0] as number) - 1) {
    latest.unshift(lastTickBy(cadence, by));
  }
  const known = [...counted, ...latest];
  const hasGap = (latest[0] ?? nextAt) > nextAt;
  const total = "everyMs" in cadence && hasGap ? Math.floor((now - cursor) / cadence.everyMs) + 1 : known.length;
  const recent = known.slice(Math.max(0, known.length - keep));
  const lastAt = known.at(-recent.length - 1);
  const atLeast = hasGap && "cron" in cadence;
  return {
    recent,
    earlier: lastAt === undefined ? null : { at: cursor, lastAt, count: total - recent.length, atLeast },
    nextAt: latest.length > 0 ? nextAfter(cadence, now) : nextAt,
  };
}

/** There must be one. Ticks are at least a second apart, so a second that holds one holds no other. */
function lastTickBy(cadence: Cadence, time: number): number {
  let step = 1_000;
  while (nextAfter(cadence, time - step) > time) step *= 2;
  let before = time - step;
  while (step > 1_000) {
    step /= 2;
    if (nextAfter(cadence, before + step) <= time) before += step;
  }
  return nextAfter(cadence, before);
}
