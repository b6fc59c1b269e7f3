import { type Bucket, bucketOf } from "../../../base/token-bucket.js";
import { isParked } from "../keys/parking.js";
import { type KeyLimits, keyLimitsOf, NO_KEY_LIMITS } from "../keys/turns.js";
import {
  capOn,
  EVERYTHING,
  type LimitRules,
  limitsOn,
  queuePolicyOf,
  rateOn,
  type Scope,
  type ServiceScope,
  scopeKey,
  scopesOf,
  serviceOf,
} from "./limits.js";
import { isOpen } from "./window.js";

// Turns the limits in force (limits.ts) into the limiters that a job must pass to start.
//
// The job "mail" has `concurrency: 2`. Its queue "out" has a rate of 10 a second, and `globalConcurrency` is 20. It must pass:
//
//     "job mail"    cap 2          counts the running jobs named "mail"
//     "queue out"   10 a second    a bucket of tokens, stored in the database
//     "all"         cap 20         counts all running jobs
//
// A claim takes as many jobs as the tightest allows. With one "mail" running, 3 tokens and 15 jobs running in all, that is
// 1. A job with no limits has no limiter, and its claims lock and count nothing. locked-limiter.ts has the arithmetic.

const UNRESERVED = "unreserved";

/** A cap or a rate as a claim enforces it. Claims through the same limiter take turns, in every process. */
export interface Limiter {
  key: string;
  cap: number | null;
  bucket: Bucket | null;
  /** Which running jobs count toward the cap: those of a name, those of a queue, or all. A built-in job never does. */
  name: string | null;
  queue: string | null;
  /** Places that these queues have on top of the cap. */
  reserves: { queue: string; places: number }[];
}

/** What the jobs of one name must pass to start. */
export interface JobLimits {
  /** From the narrowest to the widest. With `perKey`, the first is the job type's own. */
  limiters: Limiter[];
  perKey: KeyLimits | null;
  queuePriority: number;
}

/** Null while they may not start at all: outside their queue's window, or under a cap of 0 such as a pause. */
export function jobLimitsOf(rules: LimitRules, job: { name: string; queue: string }, now: number): JobLimits | null {
  const { window, priority } = queuePolicyOf(rules, job.queue);
  if (window && !isOpen(window, now)) return null;
  const perKey = keyLimitsOf(rules.jobs.get(job.name));
  const limiters = scopesOf(job).flatMap((scope) => {
    const rate = rateOn(rules, scope);
    const limiter = { ...limiterOn(scope), cap: capOn(rules, scope, now)?.cap ?? null, bucket: rate && bucketOf(rate) };
    const needed = limiter.cap !== null || limiter.bucket !== null || (scope.kind === "job" && perKey !== null);
    return [...(needed ? [limiter] : []), ...pacingLimiters(rules, scope, now)];
  });
  if (limiters.some((limiter) => limiter.cap === 0)) return null;
  const unreserved = unreservedLimiter(rules, now);
  if (unreserved) {
    // It goes before the global cap's own limiter, so that it is the one to hold a lane back when both are full.
    // A reservation at the global one would keep other queues out of their own places.
    const global = limiters.findIndex(({ key }) => key === scopeKey(EVERYTHING));
    limiters.splice(global, 0, unreserved);
  }
  return { limiters, perKey, queuePriority: priority };
}

/** What a claim needs of them in one lane. Parking passes no limiter, and turns are always taken under the job type's own. */
export function laneLimitsOf(
  limits: JobLimits,
  { name, rank, parks }: { name: string; rank: number; parks: boolean },
): Omit<JobLimits, "queuePriority"> {
  if (!isParked(rank)) return { limiters: parks ? [] : limits.limiters, perKey: null };
  const own = limiterOn({ kind: "job", name });
  const limiters = limits.limiters[0]?.key === own.key ? limits.limiters : [own, ...limits.limiters];
  return { limiters, perKey: limits.perKey ?? NO_KEY_LIMITS };
}

/** The key of the limiter that spaces out starts under a limit with `everyMs`. */
export function pacingKey(scope: Scope | ServiceScope): string {
  return `pace ${scopeKey(scope)}`;
}

/** The success of a job that has passed such a limiter may end its service's hold, so a hook must hear of it. */
export function pacesService(limiter: Limiter | undefined): boolean {
  return limiter?.key.startsWith(pacingKey({ kind: "service", name: "" })) === true;
}

function limiterOn(scope: Scope | ServiceScope): Limiter {
  const { kind, name } = scope;
  const counted = { name: kind === "job" ? name : null, queue: kind === "queue" ? name : null, reserves: [] };
  return { key: scopeKey(scope), cap: null, bucket: null, ...counted };
}

function pacingLimiters(rules: LimitRules, scope: Scope, now: number): Limiter[] {
  return limitsOn(rules, scope, now).flatMap(({ everyMs, source }) => {
    const paced = (source === "service" && serviceOf(rules.jobs.get(scope.name))) || scope;
    return everyMs === null ? [] : { ...limiterOn(paced), key: pacingKey(paced), bucket: { everyMs, capacity: 1 } };
  });
}

/**
 * Under a global cap, the places that no queue reserves are open to all. A queue fills its own places first, and only
 * its further jobs count here. With a cap of 10 and four reserves of 2, this limiter's cap is 2: a queue that runs 4 jobs
 * has filled it, and each of the others can still start 2.
 */
function unreservedLimiter(rules: LimitRules, now: number): Limiter | null {
  const total = capOn(rules, EVERYTHING, now)?.cap;
  const reserves = [...rules.queues].flatMap(([queue, { reserve }]) => (reserve > 0 ? { queue, places: reserve } : []));
  if (total === undefined || reserves.length === 0) return null;
  const reserved = reserves.reduce((sum, { places }) => sum + places, 0);
  // An override that is lower than the reserves must not shut out the queues that have none.
  const anyWithout = [...rules.jobs.values()].some(({ queue }) => queuePolicyOf(rules, queue).reserve === 0);
  return { ...limiterOn(EVERYTHING), key: UNRESERVED, cap: Math.max(total - reserved, Number(anyWithout)), reserves };
}

/** The free places at a limiter, given how many jobs of each queue count there. `shared` is below 0 past the cap. */
export function placesLeft(
  { cap, reserves }: Limiter,
  running: readonly { queue: string; count: number }[],
): { own: Map<string, number>; shared: number } {
  const own = new Map(reserves.map(({ queue, places }) => [queue, places]));
  let shared = cap ?? Number.POSITIVE_INFINITY;
  for (const { queue, count } of running) {
    const reserved = own.get(queue) ?? 0;
    own.set(queue, Math.max(reserved - count, 0));
    shared -= Math.max(count - reserved, 0);
  }
  return { own, shared };
}
