import type { Duration } from "../../base/duration.js";
import { UsageError } from "../../base/errors.js";
import { duration, integer, orElse, type Readers, readAll } from "../../base/options.js";

/** The most inputs of one call. */
export const MOST_COLLECTED = 5_000;

/** When the jobs of a type are handed to `runMany`. */
export interface CollectOptions {
  /** The most inputs of one call, up to 5,000. A call starts as soon as this many jobs are due. */
  max: number;
  /** How long the oldest job that is due waits for others. Default 1 s. With 0 a call takes whatever is due. */
  wait?: Duration;
}

export interface Collect {
  max: number;
  waitMs: number;
}

const readers = { max: integer(1, MOST_COLLECTED), wait: orElse("1s", duration(0)) } satisfies Readers<CollectOptions>;

export function readCollect(value: unknown, what: string): Collect {
  const { max, wait } = readAll(value, what, readers, ".");
  return { max, waitMs: wait };
}

interface Neighbours {
  collect: Collect | null;
  run: unknown;
  runMany: unknown;
  isolation: string | null;
  perKey: { ordered: unknown } | null;
}

/** Throws for options that cannot go with `collect`, or without it. */
export function checkCollect({ collect, run, runMany, isolation, perKey }: Neighbours, what: string): void {
  const refuse = (reason: string) => {
    throw new UsageError(`${what}: ${reason}`);
  };
  if (run && runMany) refuse("run and runMany are two handlers, and a job type has one. Remove one of them.");
  if (runMany && !collect)
    refuse('runMany needs to know how many inputs to take. Add collect: { max: 100, wait: "1s" }.');
  if (!collect) return;
  if (run) refuse("collect hands over many inputs at once, and run takes one. Name the handler runMany.");
  if (perKey?.ordered) {
    refuse(
      "collect cannot keep perKey.ordered: one input of a call can fail while the later ones succeed. Remove one of them.",
    );
  }
  if (isolation) {
    refuse(
      "collect cannot go with isolation: a child process serves one job, and a call has many. Remove one of them.",
    );
  }
}
