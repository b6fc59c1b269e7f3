import { formatDuration, MAX_DURATION_MS } from "../../../base/duration.js";
import { QueueFullError } from "../../../base/errors.js";
import { counted } from "../../../base/phrases.js";
import { bucketOf, type Rate } from "../../../base/token-bucket.js";
import type { NewJob } from "../../job/new-job.js";
import { type KeyHolder, keyOf, planKeys } from "../unique-keys.js";
import type { Admission } from "./options.js";

/** An estimate misses retries and requeues, so it is trusted only for a moment, and only this far from the cap. */
const ESTIMATE_MARGIN = 2_000;
const ESTIMATE_LASTS_MS = 1_000;

/** What a queue did with jobs that it could not take as they were. */
export interface Overflow {
  queue: string;
  fate: "refused" | "delayed" | "dropped";
  cause: QueueFullError["limit"];
  jobs: number;
}

export interface OverflowTotal extends Overflow {
  firstAt: number;
  lastAt: number;
}

interface Refusal {
  cause: QueueFullError["limit"];
  /** How many jobs the call would have added. */
  jobs: number;
  depth: number;
  /** How long until the call may fit: 0 if that depends on the workers, null if it never will. */
  waitMs: number | null;
}

/** How a queue stands, for the producer that holds its lock. */
export interface Level {
  depth: number;
  /** Below zero after a call that was larger than the burst. */
  tokens: number;
}

export function estimateWillDo(
  estimate: { depth: number; countedAt: number | null },
  wanted: number,
  maxDepth: number,
  now: number,
): boolean {
  const { depth, countedAt } = estimate;
  const fresh = countedAt !== null && countedAt <= now && now < countedAt + ESTIMATE_LASTS_MS;
  return fresh && depth + wanted + ESTIMATE_MARGIN <= maxDepth;
}

export function refill(rate: Rate, last: { tokens: number | null; tokensAt: number | null }, now: number): number {
  const { everyMs, capacity } = bucketOf(rate);
  if (last.tokens === null || last.tokensAt === null) return capacity;
  return Math.min(capacity, last.tokens + Math.max(0, now - last.tokensAt) / everyMs);
}

export function levelAfter({ depth, tokens }: Level, added: number): Level {
  return { depth: depth + added, tokens: tokens - added };
}

/** Decides calls in order, each whole or not at all. A job that another with its key stands for takes no room. */
export function refusalsOf(
  admission: Admission,
  before: Level,
  calls: readonly (readonly NewJob[])[],
  holders: readonly KeyHolder[],
): (Refusal | null)[] {
  const acceptedKeys = new Set<string>();
  let accepted = 0;
  return calls.map((call) => {
    const added = planKeys(call, holders).inserts.filter((job) => job.key === null || !acceptedKeys.has(keyOf(job)));
    const refusal = refusalOf(admission, levelAfter(before, accepted), added.length);
    if (refusal) return refusal;
    accepted += added.length;
    for (const job of added) if (job.key !== null) acceptedKeys.add(keyOf(job));
    return null;
  });
}

export function refusalOf(
  { maxDepth, whenFull, rate }: Admission,
  { depth, tokens }: Level,
  jobs: number,
): Refusal | null {
  if (jobs === 0 || whenFull === "delay") return null;
  if (maxDepth !== null && whenFull !== "drop-oldest" && depth + jobs > maxDepth) {
    return { cause: "maxDepth", jobs, depth: Math.min(depth, maxDepth), waitMs: jobs > maxDepth ? null : 0 };
  }
  if (!rate) return null;
  // No bucket ever holds a call that is larger than the burst. It goes in on a full one, and later calls repay the rest.
  const missing = Math.min(jobs, rate.burst) - tokens;
  return missing > 0
    ? { cause: "enqueueRate", jobs, depth, waitMs: Math.ceil(missing * bucketOf(rate).everyMs) }
    : null;
}

/**
 * What becomes of accepted jobs that are over a limit. `level` is from before the first of them. `toDrop` is how many of
 * the oldest jobs have to go, once these are in.
 */
export function place(admission: Admission, level: Level, jobs: NewJob[], now: number) {
  const { maxDepth, whenFull, delayByMs, rate } = admission;
  const room = maxDepth === null ? jobs.length : Math.max(0, maxDepth - level.depth);
  const delayed = { maxDepth: 0, enqueueRate: 0 };
  if (whenFull !== "delay") return { jobs, toDrop: Math.max(0, jobs.length - room), delayed };

  const placed = jobs.map((job, index) => {
    const dueAt = Math.max(now, job.runAt ?? now + job.delayMs);
    const roomAt = index < room ? dueAt : dueAt + delayByMs;
    const tokenAt = rate ? now + Math.ceil((index + 1 - level.tokens) * bucketOf(rate).everyMs) : now;
    const runAt = Math.max(roomAt, Math.min(tokenAt, now + MAX_DURATION_MS));
    if (runAt === dueAt) return job;
    delayed[index < room ? "enqueueRate" : "maxDepth"]++;
    return { ...job, runAt };
  });
  return { jobs: placed, toDrop: 0, delayed };
}

/** A refusal on its way to whoever decides between waiting and throwing. It never reaches a user. */
export class Refused extends Error {
  constructor(
    readonly queue: string,
    readonly admission: Admission,
    readonly refusal: Refusal,
  ) {
    super(describeRefusal(queue, admission, refusal, 0));
  }

  get overflow(): Overflow {
    return { queue: this.queue, fate: "refused", cause: this.refusal.cause, jobs: this.refusal.jobs };
  }

  toError(waitedMs: number): QueueFullError {
    const { queue, admission, refusal } = this;
    const byDepth = refusal.cause === "maxDepth";
    return new QueueFullError(describeRefusal(queue, admission, refusal, waitedMs), {
      queue,
      limit: refusal.cause,
      depth: byDepth ? refusal.depth : null,
      retryAfterMs: byDepth ? null : refusal.waitMs,
    });
  }
}

function describeRefusal(queue: string, { maxDepth, rate }: Admission, refusal: Refusal, waitedMs: number): string {
  const { cause, jobs, depth, waitMs } = refusal;
  if (cause === "enqueueRate" && rate) {
    const pace = `${counted(rate.limit, "job")} in ${formatDuration(rate.perMs)}`;
    return `Queue "${queue}" takes at most ${pace}. Try again in ${formatDuration(waitMs ?? 0)}, or raise enqueueRate.`;
  }
  const [waiting, most] = [depth, maxDepth ?? depth].map((count) => count.toLocaleString("en"));
  if (waitMs === null) {
    return `Queue "${queue}" holds at most ${most}, so ${counted(jobs, "job")} at once never fit. Enqueue fewer at a time, or raise maxDepth.`;
  }
  const state =
    depth === maxDepth
      ? `is full (${waiting} waiting)`
      : `has no room for ${counted(jobs, "job")} (${waiting} of ${most} waiting)`;
  const waited = waitedMs > 0 ? ` after a wait of ${formatDuration(waitedMs)}` : "";
  return `Queue "${queue}" ${state}${waited}. Try again later, or raise maxDepth.`;
}

/** Sums what has the same queue, fate and cause. */
export function foldOverflows(overflows: readonly OverflowTotal[]): OverflowTotal[] {
  const totals = new Map<string, OverflowTotal>();
  for (const each of overflows) {
    const key = `${each.fate} ${each.cause} ${each.queue}`;
    const { jobs, firstAt, lastAt } = totals.get(key) ?? { ...each, jobs: 0 };
    totals.set(key, {
      ...each,
      jobs: jobs + each.jobs,
      firstAt: Math.min(firstAt, each.firstAt),
      lastAt: Math.max(lastAt, each.lastAt),
    });
  }
  return [...totals.values()];
}
