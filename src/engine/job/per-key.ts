import { UsageError } from "../../base/errors.js";
import { checkFunction, orNull, type Readers, readAll, readFlag } from "../../base/options.js";
import { type RateOptions, readRate } from "../../base/token-bucket.js";
import { readCap } from "./queue-policy.js";

/** Limits for each customer, endpoint or hot row. Keys take turns, so one key's backlog delays no other. */
export interface PerKeyOptions<Input> {
  /** Works out a job's key, at enqueue. */
  key: (input: Input) => string | number | bigint;
  /** The most jobs with one key that run at once. Default 1, and `false` for no cap. */
  concurrency?: number | false;
  /** How fast each key's jobs may start. */
  rate?: RateOptions;
  /** Only a key's oldest unfinished job may start. A dead letter holds the key until it is requeued or dismissed. */
  ordered?:
    | boolean
    | {
        /** The key goes on past a dead letter. */
        skipDead?: boolean;
      };
}

const readers = {
  key: readKeyFunction,
  concurrency: readKeyCap,
  rate: orNull(readRate),
  ordered: readOrdered,
} satisfies Readers<PerKeyOptions<unknown>>;

export function readPerKey(value: unknown, what: string) {
  const given = readAll(value, what, readers, ".");
  if (given.ordered && given.concurrency !== 1) {
    throw new UsageError(
      `${what}.ordered runs one job of a key at a time, so concurrency cannot be ${given.concurrency}. Remove one of them.`,
    );
  }
  return given;
}

function readKeyFunction(value: unknown, what: string): (input: unknown) => unknown {
  checkFunction(value, what);
  return value as (input: unknown) => unknown;
}

function readKeyCap(value: unknown, what: string): number | false {
  return value === false ? false : readCap(value === undefined ? 1 : value, what);
}

function readOrdered(value: unknown, what: string): { skipDead: boolean } | null {
  if (typeof value !== "object" || value === null) return readFlag(value, what) ? { skipDead: false } : null;
  return readAll(value, what, { skipDead: readFlag }, ".");
}
