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
  /** Which running jobs count toward the cap: those of a name, those of a queue, or all but those of some queues. A drill never does. */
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
  const { window, priority } = queuePolicyOf(rules, job.queue);
  if (window && !isOpen(window, now)) return null;
  const perKey = rules.jobs.get(job.name)?.perKey ?? null;
  const gates = scopesOf(job).flatMap((scope) => {
    const rate = rateOn(rules, scope);
    const gate = { ...gateOn(scope), cap: capOn(rules, scope, now)?.cap ?? null, bucket: rate && bucketOf(rate) };
    const needed = gate.cap !== null || gate.bucket !== null || (scope.kind === "job" && perKey !== null);
    return [...(needed ? [gate] : []), ...pacingGates(rules, scope, now)];
  });
  if (gates.some((gate) => gate.cap === 0)) return null;
  const reserves = reserveGates(rules, now).filter((gate) => !gate.exceptQueues.includes(job.queue));
  return { gates: [...gates, ...reserves], perKey, queuePriority: priority };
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

/**
 * Under a global cap, all but some reserving queues share what those leave. There is a gate for each such queue, for all
 * but each, and for all of them: every combination of up to three. An override cannot shut the others out.
 */
function reserveGates(rules: LimitRules, now: number): Gate[] {
  const total = capOn(rules, EVERYTHING, now)?.cap;
  if (total === undefined) return [];
  const reserving = [...rules.queues].filter(([, queue]) => queue.reserve > 0).map(([name]) => name);
  const groups = reserving.flatMap((name) => [[name], reserving.filter((other) => other !== name), reserving]);
  const gates = groups
    .filter((exceptQueues) => exceptQueues.length > 0)
    .map((exceptQueues) => {
      const reserved = exceptQueues.reduce((sum, name) => sum + queuePolicyOf(rules, name).reserve, 0);
      const key = `all but ${exceptQueues.map((name) => reserving.indexOf(name)).join(" ")}`;
      return { ...gateOn(EVERYTHING), key, cap: Math.max(1, total - reserved), exceptQueues };
    });
  return [...new Map(gates.map((gate) => [gate.key, gate])).values()];
}
