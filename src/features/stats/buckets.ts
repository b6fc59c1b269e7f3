import { showsStrain } from "../../admin/inspect/database-load.js";
import { groupBy } from "../../base/collections.js";
import { DAY, HOUR, MINUTE } from "../../base/duration.js";
import type { ErrorClass } from "../../engine/job/job-error.js";
import { addCounts, type Histogram } from "./histogram.js";

export const KEEP_MS = 90 * DAY;
const MOST_POINTS = 200;

/** Everything is added to one bucket of each width, so any period is read from a few hundred rows for each name. */
export const resolutions = [
  { width: MINUTE, keepMs: 2 * DAY },
  { width: 10 * MINUTE, keepMs: 2 * DAY },
  { width: HOUR, keepMs: KEEP_MS },
  { width: DAY, keepMs: KEEP_MS },
] as const;

/** Each job type has one more bucket, which takes everything and is never pruned, so that counters only rise. */
export const ALL_TIME = { width: 0, at: 0 } as const;

/** What the jobs of one name did. The histograms of times are of the jobs that succeeded. */
export interface JobBucket {
  queue: string;
  succeeded: number;
  dead: number;
  /** Those of them that expired or were dropped, and so had no attempt. Absent if there are none. */
  unstarted?: number;
  dismissed: number;
  cancelled: number;
  /** Attempts that ended in a suspension, or in a snooze that the handler chose. Absent if there are none. */
  waited?: number;
  /** Attempts that failed or timed out. */
  failed: number;
  /** Those of them whose error says that a database was short of connections or time. */
  strained: number;
  lost: number;
  /** Absent if no attempt failed or was lost, and in what an older release has counted. */
  failures?: Failures;
  errors: Partial<Record<ErrorClass, number>>;
  /** Of jobs that succeeded or died. Here a bin is the number of retries itself. */
  retries: Histogram;
  duration: Histogram;
  wait: Histogram;
  toSuccess: Histogram;
}

/** When the first and the last attempt ended that failed or was lost. */
export interface Failures {
  firstAt: number;
  /** What the worker of the first one ran. */
  release: string | null;
  lastAt: number;
}

export interface QueueFigures {
  /** Unfinished jobs that do not run, and of those the ones whose time has come. */
  waiting: number;
  due: number;
  running: number;
  /** 0 when none is due. */
  oldestDueAgeMs: number;
}

export interface DatabaseBucket {
  running: number;
  connections: number;
  /** 0 on SQLite. */
  maxConnections: number;
  lockWaiters: number;
  longestLockWaitMs: number;
  slowQueries: number;
  longestQueryMs: number;
  poolWaitMs: number;
  // The rest are sums since the sample before.
  deadlocks: number;
  transactions: number;
  activeMs: number;
}

interface Bodies {
  job: JobBucket;
  /** The highest values that were sampled. */
  queue: QueueFigures;
  database: DatabaseBucket;
  /** The most jobs that ran at once, by their stored times. Its name is a queue's, or empty for all together. */
  peak: Pick<QueueFigures, "running">;
}

export type Kind = keyof Bodies;

export interface Bucket<K extends Kind = Kind> {
  kind: K;
  /** Empty for the database. */
  name: string;
  /** Its start. */
  at: number;
  body: Bodies[K];
}

/** The buckets of one width that start from `from` and before `to`. */
export interface BucketSpan {
  width: number;
  from: number;
  to: number;
}

/** How many jobs or attempts of one name and minute were alike in one respect. */
export interface EndedCount {
  name: string;
  at: number;
  measure: "state" | "unstarted" | "duration" | "wait" | "toSuccess" | "waited" | "failed" | "lost";
  /** With `state`, the number of retries. */
  bin: number;
  /** The job's state, or the error's class. */
  label: string | null;
  code: string | null;
  queue: string | null;
  total: number;
  /** With `failed` and `lost`. */
  failures?: Failures;
}

const jobCounts = ["succeeded", "dead", "dismissed", "cancelled", "failed", "strained", "lost"] as const;
const jobHistograms = ["retries", "duration", "wait", "toSuccess"] as const;
const summedGauges = new Set(["deadlocks", "transactions", "activeMs"]);

export function startOf(time: number, width: number): number {
  return Math.floor(time / width) * width;
}

export function emptyJobBucket(queue: string): JobBucket {
  const counts = { succeeded: 0, dead: 0, dismissed: 0, cancelled: 0, failed: 0, strained: 0, lost: 0 };
  return { queue, ...counts, errors: {}, retries: {}, duration: {}, wait: {}, toSuccess: {} };
}

/** The attempts that ended as their handler meant them to. */
export function faultlessOf({ succeeded, dismissed, waited = 0 }: JobBucket): number {
  return succeeded + dismissed + waited;
}

export function bodiesOf<Body>(buckets: readonly { body: Body }[] = []): Body[] {
  return buckets.map(({ body }) => body);
}

/** Give them oldest first: a job type that has moved is counted under its latest queue. */
export function mergeJobs(bodies: readonly JobBucket[]): JobBucket {
  const merged = emptyJobBucket(bodies.at(-1)?.queue ?? "");
  for (const body of bodies) {
    for (const field of jobCounts) merged[field] += body[field];
    for (const field of jobHistograms) addCounts(merged[field], body[field]);
    if (body.unstarted) merged.unstarted = (merged.unstarted ?? 0) + body.unstarted;
    if (body.waited) merged.waited = (merged.waited ?? 0) + body.waited;
    addCounts(merged.errors, body.errors);
    addFailures(merged, body.failures);
  }
  return merged;
}

function addFailures(body: JobBucket, added: Failures | undefined): void {
  if (!added) return;
  const { failures = added } = body;
  body.failures = {
    ...(added.firstAt < failures.firstAt ? added : failures),
    lastAt: Math.max(failures.lastAt, added.lastAt),
  };
}

export function mergeSamples<Body extends Bodies[Exclude<Kind, "job">]>(bodies: readonly Body[]): Body {
  const merged: Record<string, number> = {};
  for (const [field, value] of bodies.flatMap((body): [string, number][] => Object.entries(body))) {
    const before = merged[field] ?? 0;
    merged[field] = summedGauges.has(field) ? before + value : Math.max(before, value);
  }
  return merged as unknown as Body;
}

export function mergeBodies(kind: Kind, bodies: readonly Bodies[Kind][]): Bodies[Kind] {
  return kind === "job" ? mergeJobs(bodies as JobBucket[]) : mergeSamples(bodies as Bodies[Exclude<Kind, "job">][]);
}

/** The fewest buckets that cover the time from `since` on. It begins at the finest width that is still kept. */
export function spansSince(since: number, now: number): BucketSpan[] {
  const oldest = Math.max(since, now - KEEP_MS);
  const widths = resolutions.filter(({ keepMs }) => oldest >= now - keepMs).map(({ width }) => width);
  let from = startOf(oldest, Math.min(...widths));
  return widths.map((width, index) => {
    const wider = widths[index + 1];
    const span = { width, from, to: wider ? Math.ceil(from / wider) * wider : now + 1 };
    from = span.to;
    return span;
  });
}

/** The finest width that gives a chart of the time from `since` on no more than about 200 points. */
export function seriesSpan(since: number, now: number): BucketSpan {
  const length = Math.min(now - since, KEEP_MS);
  const width = resolutions.find((each) => length <= Math.min(each.keepMs, MOST_POINTS * each.width))?.width ?? DAY;
  return { width, from: startOf(now - length, width), to: now + 1 };
}

export function toJobBuckets(counts: readonly EndedCount[]): Bucket<"job">[] {
  return [...groupBy(counts, ({ name }) => name)].flatMap(([name, own]) => {
    const queue = own.find((count) => count.queue !== null)?.queue ?? "";
    return [...groupBy(own, ({ at }) => at)].map(([at, inMinute]) => {
      const body = emptyJobBucket(queue);
      for (const count of inMinute) add(body, count);
      return { kind: "job" as const, name, at, body };
    });
  });
}

function add(body: JobBucket, { measure, bin, label, code, total, failures }: EndedCount): void {
  addFailures(body, failures);
  if (measure === "state") {
    body[label as "succeeded" | "dead" | "dismissed" | "cancelled"] += total;
    if (label === "succeeded" || label === "dead") addCounts(body.retries, { [bin]: total });
  } else if (measure === "unstarted" || measure === "waited") {
    body[measure] = (body[measure] ?? 0) + total;
  } else if (measure === "failed") {
    body.failed += total;
    if (showsStrain({ code })) body.strained += total;
    addCounts(body.errors, { [(label ?? "other") as ErrorClass]: total });
  } else if (measure === "lost") {
    body.lost += total;
  } else {
    addCounts(body[measure], { [bin]: total });
  }
}
