import { type Duration, formatDuration } from "../../base/duration.js";
import { UsageError } from "../../base/errors.js";
import { checkFunction, duration, orNull, type Readers, readAll } from "../../base/options.js";

/** Unless `atMost` says otherwise, a job that is replaced again and again is put off by this many delays in all. */
export const MOST_DELAYS = 10;

/** Makes one run of many enqueues with the same key. The last input wins. */
export interface DebounceOptions<Input> {
  /** Works out a job's key, at enqueue. */
  key: (input: Input) => string | number | bigint;
  /** Each enqueue puts the start off until this long from then. */
  wait: Duration;
  /** The start is put off no further than this from the first enqueue. Default: ten times `wait`. */
  atMost?: Duration;
}

export interface Debounce {
  waitMs: number;
  atMostMs: number;
}

const readers = {
  key(value, what) {
    checkFunction(value, what);
    return value as (input: unknown) => unknown;
  },
  wait(value, what) {
    if (value !== undefined) return duration(1)(value, what);
    throw new UsageError(`${what} is required. Say how long to wait for a further enqueue, as in wait: "30s".`);
  },
  atMost: orNull(duration(1)),
} satisfies Readers<DebounceOptions<unknown>>;

export function readDebounce(value: unknown, what: string) {
  const { key, wait, atMost } = readAll(value, what, readers, ".");
  if (atMost !== null && atMost < wait) {
    throw new UsageError(`${what}.atMost is shorter than wait (${formatDuration(wait)}). Raise it, or leave it out.`);
  }
  return { key, waitMs: wait, atMostMs: atMost ?? MOST_DELAYS * wait };
}

/** For whatever keeps track of a job of its own. `needs` says what that is: "each tick needs a job of its own". */
export function refuseDebounced(policy: { name: string; debounce?: Debounce }, what: string, needs: string): void {
  if (!policy.debounce) return;
  throw new UsageError(
    `${what}: "${policy.name}" has debounce, which merges its jobs, and ${needs}. ` +
      "Use a job without debounce here. Its handler can enqueue this one.",
  );
}
