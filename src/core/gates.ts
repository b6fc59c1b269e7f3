import {
  capOn,
  EVERYTHING,
  type LimitRules,
  limitsOn,
  queuePolicyOf,
  rateOn,
  type Scope,
  scopeKey,
  scopesOf,
} from "./limits.js";
import { type Bucket, bucketOf } from "./token-bucket.js";
import { isOpen } from "./window.js";

/** A cap or a rate as a claim enforces it. Claims through the same gate take turns, in every process. */
export interface Gate {
  key: string;
  cap: number | null;
  bucket: Bucket | null;
  /** Which running jobs count toward the cap: those of a name, those of a queue, or all but those of some queues. */
  name: string | null;
  queue: string | null;
  exceptQueues: string[];
}

/** What the jobs of one name must pass to start. */
export interface Passage {
  /** From the narrowest to the widest. With `perKey`, the first is the job type's own. */
  gates: Gate[];
  perKey: number | null;
  queuePriority: number;
}

/** Null while they may not start at all. */
export function passageOf(rules: LimitRules, job: { name: string; queue: string }, now: number): Passage | null {
  const { window, priority, reserve } = queuePolicyOf(rules, job.queue);
  if (window && !isOpen(window, now)) return null;
  const perKey = rules.jobs.get(job.name)?.perKey ?? null;
  const gates = scopesOf(job).flatMap((scope) => {
    const rate = rateOn(rules, scope);
    const gate = { ...gateOn(scope), cap: capOn(rules, scope, now)?.cap ?? null, bucket: rate && bucketOf(rate) };
    const needed = gate.cap !== null || gate.bucket !== null || (scope.kind === "job" && perKey !== null);
    return [...(needed ? [gate] : []), ...pacingGates(rules, scope, now)];
  });
  if (gates.some((gate) => gate.cap === 0)) return null;
  const unreserved = reserve === 0 ? unreservedGate(rules, now) : null;
  return { gates: unreserved ? [...gates, unreserved] : gates, perKey, queuePriority: priority };
}

/** The key of the gate that spaces out starts under a limit with `everyMs`. */
export function pacingKey(scope: Scope): string {
  return `pace ${scopeKey(scope)}`;
}

function gateOn(scope: Scope): Gate {
  const { kind, name } = scope;
  const counted = { name: kind === "job" ? name : null, queue: kind === "queue" ? name : null, exceptQueues: [] };
  return { key: scopeKey(scope), cap: null, bucket: null, ...counted };
}

function pacingGates(rules: LimitRules, scope: Scope, now: number): Gate[] {
  if (!rules.jobs.get(scope.name)?.breaker) return [];
  return limitsOn(rules, scope, now).flatMap(({ everyMs }) =>
    everyMs === null ? [] : { ...gateOn(scope), key: pacingKey(scope), bucket: { everyMs, capacity: 1 } },
  );
}

/** Under a global cap, the queues without a reserve share what the others leave. An override cannot shut them out. */
function unreservedGate(rules: LimitRules, now: number): Gate | null {
  const total = capOn(rules, EVERYTHING, now)?.cap;
  const reserving = [...rules.queues].filter(([, queue]) => queue.reserve > 0);
  if (total === undefined || reserving.length === 0) return null;
  const cap = Math.max(1, total - reserving.reduce((sum, [, queue]) => sum + queue.reserve, 0));
  return { ...gateOn(EVERYTHING), key: "unreserved", cap, exceptQueues: reserving.map(([name]) => name) };
}
