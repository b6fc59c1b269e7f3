import { databaseTime, type Work } from "../../db/work.js";
import type { PolicyOf } from "../../engine/hooks.js";
import { readJobPolicies } from "../../engine/job/definitions.js";
import type { Failure } from "../../engine/job/job-error.js";
import type { Refund } from "../../engine/settle/ending.js";
import type { AttemptEnd, LockedAttempt } from "../../engine/settle/queries.js";
import { isPassedSince, waitOf } from "../../engine/wait/passes.js";
import { holderOf } from "./holds/policy.js";
import { type BreakerPolicy, breakerOf, hasBreaker } from "./options.js";
import { afterErrors, afterFailure, type Breaker, isAtFault, isOutage, isProbe, mayBeRefunded } from "./policy.js";
import {
  addBreakers,
  allowProbe,
  forgetRelapses,
  latestSuccessAt,
  lockBreakers,
  lowestRank,
  moveBreaker,
  readRefunded,
  readTrippedBreakers,
  saveRefunded,
} from "./queries.js";

interface Failed {
  job: LockedAttempt;
  failure: Failure;
}

/**
 * Tells breakers how these attempts ended, and returns what an open one does for each job, by id. It runs in the
 * transaction that records the errors, so the slots that they free are not filled again.
 */
export function* tripBreakers(ends: readonly AttemptEnd[], policyOf: PolicyOf): Work<Map<string, Refund>> {
  const waiting = ends.flatMap((end) => waitOf(end) ?? []);
  yield* forgetRelapses(waiting.filter(({ name }) => hasBreaker(policyOf(name))).map(({ id }) => id));
  const guarded = ends.filter(({ job }) => breakerOf(policyOf(job.name)));
  const failed = guarded.flatMap((end) => outageOf(end, policyOf));
  const tripped = failed.length < guarded.length ? yield* readTrippedBreakers() : undefined;
  const probes = guarded.filter(({ job }) => isProbe(tripped?.get(job.name), job.startedAt));
  const refunds = new Map<string, Refund>();
  const names = [...new Set([...failed, ...probes].map(({ job }) => job.name))];
  if (names.length === 0) return refunds;
  // The claim goes by the published policy. A job that it does not hold would run without end if its attempts were refunded.
  const published = yield* readJobPolicies();
  yield* addBreakers(names);
  for (const [name, breaker] of yield* lockBreakers(names)) {
    const policy = breakerOf(published.get(name));
    if (!policy) continue;
    const own = failed.filter(({ job }) => job.name === name);
    if (own.length > 0) for (const [id, refund] of yield* trip(name, breaker, policy, own)) refunds.set(id, refund);
    // This probe met no outage, so nothing speaks for a wait before the next.
    else if (breaker.phase === "open") yield* allowProbe({ kind: "job", name });
  }
  return refunds;
}

function outageOf({ job, report }: AttemptEnd, policyOf: PolicyOf): Failed[] {
  if (!("failure" in report)) return [];
  const { failure } = report;
  return isOutage(failure.error) && !holderOf(failure.error, policyOf(job.name)) ? [{ job, failure }] : [];
}

function* trip(name: string, before: Breaker, policy: BreakerPolicy, failed: Failed[]): Work<[string, Refund][]> {
  const now = yield* databaseTime();
  const lastSuccessAt = yield* latestSuccessAt(name);
  const known = yield* readRefunded(failed.map(({ job }) => job.id));
  const passedBy = new Set<string>();
  for (const id of known.keys()) if (yield* isPassedSince(id)) passedBy.add(id);
  const judged = failed.map((each) => ({
    ...each,
    id: each.job.id,
    ...afterFailure(known.get(each.job.id), lastSuccessAt, passedBy.has(each.job.id)),
  }));
  const blameless = judged.filter((each) => !isAtFault(each));
  const errors = blameless.map(({ failure }) => failure.error);
  const failedLast = before.phase === "closed" ? before.outage?.jobId : undefined;
  const passed = failedLast !== undefined && (yield* isPassedSince(failedLast));
  const after = afterErrors(before, errors, policy, { now, lastSuccessAt, jobId: blameless.at(-1)?.id, passed });
  const caught = after.phase === "closed" ? [] : blameless;
  const remembered = judged.filter((each) => known.has(each.id) || caught.includes(each));
  yield* saveRefunded(name, remembered);
  yield* moveBreaker(name, before, after);
  // Behind every other job, or one that always fails would be the probe each time.
  const behindRank = before.phase === "open" ? yield* lowestRank(name) : undefined;
  return caught.map(({ id, failure }) => [id, { attempt: mayBeRefunded(failure), behindRank }]);
}
