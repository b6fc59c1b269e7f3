import { groupBy } from "../../base/collections.js";
import { databaseTime, type Work } from "../../db/work.js";
import type { Fence } from "../claim/claim.js";
import { readKeySpans } from "../claim/keys/holds.js";
import type { JobKey } from "../claim/keys/queries.js";
import { heldMs, type Span, windowHold } from "../claim/limits/holds.js";
import { serviceOf } from "../claim/limits/limits.js";
import { readHolds } from "../claim/limits/queries.js";
import type { Hooks, PolicyOf } from "../hooks.js";
import { readDefinitions } from "../job/definitions.js";
import type { QueuePolicy } from "../job/queue-policy.js";
import { resolveRetry } from "../job/retry-policy.js";
import { endHandlerTransactions } from "../recover/running.js";
import { planWakeUps, resetWait } from "../wait/queries.js";
import { decideEnding, type Refund } from "./ending.js";
import { type AttemptEnd, applyEndings, type JobEnding, type LockedAttempt } from "./queries.js";
import { callOf, mayBeBlameless, splitCalls, spokesmen } from "./shared-calls.js";

export function fenceKey(fence: Fence): string {
  return `${fence.id} ${fence.worker} ${fence.claim}`;
}

/** Ends locked attempts and moves their jobs on. Workers, watchdogs and people all come through here. */
export function* endAttempts(
  ends: readonly AttemptEnd[],
  policyOf: PolicyOf,
  hooks: readonly Hooks[] = [],
): Work<JobEnding[]> {
  if (ends.length === 0) return [];
  const refunds = new Map<string, Refund>();
  const speakers = spokesmen(ends);
  const heard = [...new Set(speakers.values())];
  for (const { onEnding } of hooks) {
    if (onEnding) for (const [id, refund] of yield* onEnding(heard, policyOf)) refunds.set(id, refund);
  }
  for (const [id, { job }] of speakers) {
    const refund = refunds.get(job.id);
    // A hook moves back only the jobs that it knows of, since it has to restore their rank.
    if (refund && id !== job.id) refunds.set(id, { ...refund, behindRank: undefined });
  }
  const blameless = yield* mayBeBlameless(ends);
  // The jobs of a call get the same jitter, so that their retries come together again.
  const randoms = new Map(ends.map(({ job }) => [callOf(job), Math.random()]));
  const retried = ends.map(({ job }) => job).filter(isRetry);
  const holds = retried.length > 0 ? yield* readHolds(Math.min(...retried.map((job) => job.runAt))) : [];
  const keySpans = yield* readSpansOfKeys(retried);
  const queues = retried.some(waitedLong) ? yield* readDefinitions<QueuePolicy>("queue") : undefined;
  const wakeUps = yield* planWakeUps(
    ends.flatMap(({ job: { id }, report }) => (report.outcome === "suspended" ? { id, waits: report.waits } : [])),
  );
  const now = yield* databaseTime();
  const endings = ends.map(({ job, report, abandoned, conduct }) => {
    const { retry = resolveRetry(undefined, "retry"), onStuck } = policyOf(job.name) ?? {};
    const window = waitedLong(job) ? (queues?.get(job.queue)?.window ?? null) : null;
    const service = serviceOf(policyOf(job.name));
    const ofItsKey = keySpans.filter(({ name, key }) => name === job.name && key === job.groupKey);
    const held = isRetry(job) ? heldMs({ ...job, service }, [...holds, ...windowHold(job, window)], ofItsKey) : 0;
    const circumstances = {
      now,
      random: randoms.get(callOf(job)) as number,
      mayBeBlameless: blameless.has(job.id),
      heldMs: held,
      wakeAt: wakeUps.get(job.id),
      refund: refunds.get(job.id),
      conduct,
      onStuck,
    };
    return { id: job.id, abandoned, ...decideEnding(job, report, retry, circumstances) };
  });
  const dying = ends.flatMap(({ job }, index) => (endings[index]?.next.state === "dead" ? job : []));
  for (const { onDying } of hooks) if (onDying && dying.length > 0) yield* onDying(dying, policyOf);
  yield* applyEndings(endings);
  yield* splitCalls(ends, endings);
  for (const { job, report } of ends)
    if ("failure" in report && report.wait) yield* resetWait(job.id, report.wait.step);
  yield* endHandlerTransactions(ends.filter((end) => end.abandoned).map((end) => end.job.id));
  return endings;
}

function* readSpansOfKeys(jobs: readonly LockedAttempt[]): Work<(Span & JobKey)[]> {
  const spans: (Span & JobKey)[][] = [];
  for (const [name, own] of groupBy(jobs, (job) => job.name)) {
    const keys = own.flatMap(({ groupKey }) => groupKey ?? []);
    if (keys.length > 0) spans.push(yield* readKeySpans(name, keys, Math.min(...own.map((job) => job.runAt))));
  }
  return spans.flat();
}

/** The deadline starts with the first attempt, so a hold before that has cost nothing. */
function isRetry(job: LockedAttempt): boolean {
  return job.attempts > 1;
}

function waitedLong(job: LockedAttempt): boolean {
  return job.startedAt - job.runAt > 60_000;
}
