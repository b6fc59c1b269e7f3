import type { JobType } from "../../admin/inspect/limit-holds.js";
import { groupBy } from "../../base/collections.js";
import type { Bucket, DatabaseBucket, QueueFigures } from "./buckets.js";

/** A sample counts no further than this for each name. Deeper backlogs are counted apart, and less often. */
export const COUNT_LIMIT = 2_000;

export interface Depth {
  name: string;
  waiting: number;
  due: number;
}

/** The unfinished jobs of one name at one moment. */
export interface TypeSample extends JobType, Depth {
  running: number;
  dueSince: number | null;
  /** The first snooze of the waiting job that began to snooze longest ago. */
  snoozingSince: number | null;
}

/** The counters run from the last reset of the server's statistics. */
export type DatabaseCounters = Pick<DatabaseBucket, "deadlocks" | "transactions" | "activeMs">;

export type DatabaseSample = Omit<DatabaseBucket, "running" | "poolWaitMs">;

export function isDeep({ waiting }: Depth): boolean {
  return waiting >= COUNT_LIMIT;
}

/** Fills in the last full count where the sample's own has stopped at its limit. */
export function withDepths(samples: readonly TypeSample[], depths: readonly Depth[]): TypeSample[] {
  return samples.map((sample) => {
    const counted = isDeep(sample) && depths.find(({ name }) => name === sample.name);
    if (!counted) return sample;
    const due = sample.dueSince === null ? 0 : Math.max(sample.due, counted.due);
    return { ...sample, waiting: Math.max(sample.waiting, counted.waiting), due };
  });
}

export function queueBuckets(samples: readonly TypeSample[], now: number): Bucket<"queue">[] {
  return [...groupBy(samples, ({ queue }) => queue)].map(([name, own]) => {
    const sum = (field: "waiting" | "due" | "running") => own.reduce((total, each) => total + each[field], 0);
    const oldestDueAgeMs = Math.max(0, ...own.map(({ dueSince }) => now - (dueSince ?? now)));
    const body: QueueFigures = { waiting: sum("waiting"), due: sum("due"), running: sum("running"), oldestDueAgeMs };
    return { kind: "queue", name, at: now, body };
  });
}

/** A counter that has fallen was reset, and then says nothing about the time since the sample before. */
export function countersSince(before: DatabaseCounters | null, sample: DatabaseCounters): DatabaseCounters {
  const rise = (field: keyof DatabaseCounters) => (before ? Math.max(0, sample[field] - before[field]) : 0);
  return { deadlocks: rise("deadlocks"), transactions: rise("transactions"), activeMs: rise("activeMs") };
}
