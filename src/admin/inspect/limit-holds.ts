import { groupBy } from "../../base/collections.js";
import { bucketOf, type Rate } from "../../base/token-bucket.js";
import { jobLimitsOf, placesLeft } from "../../engine/claim/limits/limiters.js";
import {
  type Cap,
  capOn,
  EVERYTHING,
  type Limit,
  type LimitRules,
  limitsOn,
  queuePolicyOf,
  rateOn,
  type Scope,
  scopeKey,
  scopesOf,
} from "../../engine/claim/limits/limits.js";
import { isOpen, lastOpening, nextOpening, type Window } from "../../engine/claim/limits/window.js";
import { slotsFor, slotsLeft, totalSlots } from "../../engine/claim/slots.js";

export interface RunningCount extends JobType {
  worker: string;
  groupKey: string | null;
  /** A call of `runMany` counts as one. */
  count: number;
}

/** How much of the limits is used up. */
export interface Load {
  running: readonly RunningCount[];
  /** When each rate's bucket was last empty, by its scope's key. */
  emptyAt: ReadonlyMap<string, number>;
}

export interface JobType {
  name: string;
  queue: string;
}

/** A waiting job, or without `groupKey` any job of its type. */
export type WaitingJob = JobType & { groupKey?: string | null };

/** A reason why a due job may not start now. */
export type Hold = { scope: Scope } & (
  | { kind: "pause"; limit: Limit }
  | { kind: "window"; window: Window; opensAt: number | null }
  | { kind: "breaker"; limit: Limit }
  | ({ kind: "cap"; running: number } & Cap)
  | { kind: "key"; key: string; cap: number; running: number }
  | { kind: "rate"; rate: Rate }
  | { kind: "reserve"; cap: number; running: number; reserving: string[] }
);

/** A live worker, and one job name that it runs. */
export interface Handler {
  worker: string;
  slots: number;
  asleepUntil: number | null;
  name: string;
}

/** The workers of a job type, when none of them has a slot for it. */
export interface FullWorkers {
  workers: number;
  slots: number;
  running: number;
}

/** A token that has been there for no longer than this is one that a worker is about to take. */
const FRESH_TOKEN_MS = 100;

/** All that holds the jobs of a type, the longest-lasting kinds first. With `groupKey`, only that key's cap counts. */
export function holdsOn(rules: LimitRules, job: WaitingJob, load: Load, now: number): Hold[] {
  const scopes = scopesOf(job);
  return [
    ...plannedHolds(rules, scopes, now),
    ...scopes.flatMap((scope) => capHolds(rules, scope, load, now)),
    ...keyHolds(rules, job, load),
    ...scopes.flatMap((scope) => rateHolds(rules, scope, load, now)),
    ...reserveHolds(rules, job, load, now),
  ];
}

/** The other holds come and go with each job that starts or ends. */
export function lasts({ kind }: Hold): boolean {
  return kind === "pause" || kind === "window" || kind === "breaker";
}

/** Whether a pause, a closed window or a breaker keeps some of these job types from draining out of the queue. */
export function isQueueHeld(rules: LimitRules, queue: string, unfinished: readonly JobType[], now: number): boolean {
  const idle: Load = { running: [], emptyAt: new Map() };
  return unfinished
    .map((job) => rules.jobs.get(job.name) ?? job)
    .some((job) => job.queue === queue && holdsOn(rules, job, idle, now).some(lasts));
}

/** Pauses and closed windows: waits that somebody chose. */
export function plannedHolds(rules: LimitRules, scopes: readonly Scope[], now: number): Hold[] {
  const pauses = scopes.flatMap((scope): Hold[] => {
    const limit = limitFrom(rules, scope, "pause", now);
    return limit ? [{ kind: "pause", scope, limit }] : [];
  });
  const windows = scopes.flatMap((scope): Hold[] => {
    const window = scope.kind === "queue" && queuePolicyOf(rules, scope.name).window;
    return window && !isOpen(window, now) ? [{ kind: "window", scope, window, opensAt: nextOpening(window, now) }] : [];
  });
  return [...pauses, ...windows];
}

/**
 * How much of a due job's wait counts as backlog: the time since its window last opened, its last pause ended
 * or its `collect.wait` was over.
 * Null when none is due, or while a pause or a window holds it.
 */
export function backlogAge(rules: LimitRules, job: JobType & { dueSince: number | null }, now: number): number | null {
  const { dueSince } = job;
  const scopes = scopesOf(job);
  if (dueSince === null || plannedHolds(rules, scopes, now).length > 0) return null;
  const { window } = queuePolicyOf(rules, job.queue);
  const keys = scopes.map(scopeKey);
  const pauseEnds = rules.limits
    .filter((limit) => limit.source === "pause" && keys.includes(scopeKey(limit)))
    .map((limit) => limit.until ?? 0);
  const collectedAt = dueSince + (rules.jobs.get(job.name)?.collect?.waitMs ?? 0);
  return Math.max(0, now - Math.max(collectedAt, (window && lastOpening(window, now)) ?? 0, ...pauseEnds));
}

/** The limit of that source, if it is in force. */
export function limitFrom(rules: LimitRules, scope: Scope, source: Limit["source"], now: number): Limit | null {
  return (
    limitsOn(rules, scope, now).find((limit) => limit.source === source && (limit.cap ?? limit.everyMs) !== null) ??
    null
  );
}

export function runningIn({ kind, name }: Scope, { running }: Pick<Load, "running">): number {
  return total(running.filter((each) => kind === "all" || name === (kind === "job" ? each.name : each.queue)));
}

function total(counts: readonly RunningCount[]): number {
  return counts.reduce((sum, { count }) => sum + count, 0);
}

function capHolds(rules: LimitRules, scope: Scope, load: Load, now: number): Hold[] {
  // The hold of a service is a breaker that its job types share.
  const holds = (["breaker", "service"] as const).flatMap((source): Hold[] => {
    const limit = limitFrom(rules, scope, source, now);
    return limit ? [{ kind: "breaker", scope, limit }] : [];
  });
  const cap = capOn(rules, scope, now);
  const running = runningIn(scope, load);
  if (!cap || cap.source === "pause" || cap.source === "breaker" || running < cap.cap) return holds;
  return [...holds, { kind: "cap", scope, running, ...cap }];
}

function keyHolds(rules: LimitRules, { name, groupKey }: WaitingJob, load: Load) {
  const { perKey, ordered } = rules.jobs.get(name) ?? {};
  const cap = perKey || null;
  // In order a key's running job is the older one that it waits for, and its cap cannot be raised.
  if (cap === null || ordered) return [];
  const own = load.running.filter(
    (each) => each.name === name && (groupKey === undefined || each.groupKey === groupKey),
  );
  return [...groupBy(own, (each) => each.groupKey)].flatMap(([key, counts]): Hold[] => {
    const running = total(counts);
    return key !== null && running >= cap ? [{ kind: "key", scope: { kind: "job", name }, key, cap, running }] : [];
  });
}

function rateHolds(rules: LimitRules, scope: Scope, load: Load, now: number): Hold[] {
  const rate = rateOn(rules, scope);
  const emptyAt = load.emptyAt.get(scopeKey(scope));
  if (!rate || emptyAt === undefined || emptyAt > now) return [];
  return now - emptyAt < bucketOf(rate).everyMs + FRESH_TOKEN_MS ? [{ kind: "rate", scope, rate }] : [];
}

function reserveHolds(rules: LimitRules, job: JobType, load: Load, now: number): Hold[] {
  const limiter = jobLimitsOf(rules, job, now)?.limiters.find(({ reserves }) => reserves.length > 0);
  if (!limiter) return [];
  const { own, shared } = placesLeft(limiter, load.running);
  if (shared > 0 || (own.get(job.queue) ?? 0) > 0) return [];
  // With no reserved place left free, it is the global cap that holds the job.
  const unfilled = limiter.reserves.filter(({ queue }) => (own.get(queue) ?? 0) > 0);
  if (unfilled.length === 0) return [];
  const reserving = unfilled.map(({ queue }) => queue);
  const running = total(load.running.filter(({ queue }) => !reserving.includes(queue)));
  return [{ kind: "reserve", scope: EVERYTHING, cap: running + shared, running, reserving }];
}

export function fullWorkers(
  rules: LimitRules,
  job: JobType,
  handlers: readonly Handler[],
  load: Load,
): FullWorkers | null {
  const full = { workers: 0, slots: 0, running: 0 };
  for (const { worker, slots } of handlers.filter(({ name }) => name === job.name)) {
    const queues = handlers.flatMap((each) => (each.worker === worker && rules.jobs.get(each.name)?.queue) || []);
    const reserves = new Map(queues.map((queue) => [queue, queuePolicyOf(rules, queue).reserve]));
    const busy = new Map<string, number>();
    for (const { queue, count } of load.running.filter((each) => each.worker === worker)) {
      busy.set(queue, (busy.get(queue) ?? 0) + count);
      full.running += count;
    }
    // A worker records only its total, which it was either given or got from the default for each queue.
    const hasRoom = [slotsFor(reserves, slots), slotsFor(reserves, null)]
      .filter((layout) => totalSlots(layout) === slots)
      .map((layout) => slotsLeft(layout, busy))
      .every(({ own, shared }) => shared + (own.get(job.queue) ?? 0) > 0);
    if (hasRoom) return null;
    full.workers++;
    full.slots += slots;
  }
  return full.workers > 0 ? full : null;
}
