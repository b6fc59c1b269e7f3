import { databaseTime, type Work } from "../../../db/work.js";
import { NO_KEY } from "../../../engine/claim/keys/parking.js";
import { serviceOf } from "../../../engine/claim/limits/limits.js";
import type { PolicyOf } from "../../../engine/hooks.js";
import { readJobPolicies } from "../../../engine/job/definitions.js";
import type { JobPolicy } from "../../../engine/job/job-policy.js";
import type { Refund } from "../../../engine/settle/ending.js";
import type { AttemptEnd, LockedAttempt } from "../../../engine/settle/queries.js";
import { waitOf } from "../../../engine/wait/passes.js";
import { keyBreakerOf } from "../options.js";
import { afterFailure, isAtFault, mayBeRefunded } from "../policy.js";
import { allowProbe, lockHolds, readRefunded, saveRefunded } from "../queries.js";
import {
  afterFailures,
  beginsTooMany,
  covers,
  type Failed,
  type Hold,
  holderOf,
  isHolding,
  isProbe,
  isRefusal,
  type Subject,
} from "./policy.js";
import { lowestRankUnder, readHold, readHoldsBegun, readServiceHolds, saveHold, saveHoldsBegun } from "./queries.js";
import { releaseAfter } from "./release.js";

type Policies = ReadonlyMap<string, JobPolicy>;

/**
 * Tells the holds of keys and services how these attempts ended, and returns what they do for each job, by id. It runs
 * in the transaction that records the errors, so the slots that they free are not filled again.
 */
export function* tripHolds(ends: readonly AttemptEnd[], policyOf: PolicyOf): Work<Map<string, Refund>> {
  const refunds = new Map<string, Refund>();
  const faultless = ends.flatMap((end) => (end.report.outcome === "dismissed" ? end.job : (waitOf(end) ?? [])));
  yield* releaseAfter(faultless.filter(({ name, groupKey }) => groupKey !== null || serviceOf(policyOf(name))));
  if (ends.some(({ job, report }) => "failure" in report && holderOf(report.failure.error, policyOf(job.name)))) {
    yield* lockHolds();
    // The claim goes by the published policy. A job that it does not hold would run without end if its attempts were refunded.
    const published = yield* readJobPolicies();
    for (const { subject, failed } of bySubject(ends, published)) {
      for (const [id, refund] of yield* trip(subject, failed, published)) refunds.set(id, refund);
    }
  }
  yield* allowNextProbes(
    ends.map(({ job }) => job),
    policyOf,
  );
  return refunds;
}

function bySubject(ends: readonly AttemptEnd[], policies: Policies): Iterable<{ subject: Subject; failed: Failed[] }> {
  const groups = new Map<string, { subject: Subject; failed: Failed[] }>();
  for (const { job, report } of ends) {
    if (!("failure" in report)) continue;
    const policy = policies.get(job.name);
    const kind = holderOf(report.failure.error, policy);
    const subject = kind === "key" ? { kind, name: job.name, key: job.groupKey ?? NO_KEY } : kind && serviceOf(policy);
    if (!subject) continue;
    const id = JSON.stringify(subject);
    const group = groups.get(id) ?? { subject, failed: [] };
    group.failed.push({ job, failure: report.failure });
    groups.set(id, group);
  }
  return groups.values();
}

function* trip(subject: Subject, failed: readonly Failed[], policies: Policies): Work<[string, Refund][]> {
  const now = yield* databaseTime();
  const before = yield* readHold(subject);
  const refused = failed.filter(({ failure }) => isRefusal(failure.error));
  const others = failed.filter((each) => !refused.includes(each));
  // The time of the first error changes with each success, so it stands for the latest success in the rule of relapses.
  const known = yield* readRefunded(others.map(({ job }) => job.id));
  const judged = others.map((each) => ({
    ...each,
    id: each.job.id,
    ...afterFailure(known.get(each.job.id), before?.firstErrorAt ?? now),
  }));
  const blameless = [...judged.filter((each) => !isAtFault(each)), ...(yield* blamelessRefusals(refused, before))];
  const breaker = subject.kind === "key" ? keyBreakerOf(policies.get(subject.name)) : null;
  const after = blameless.length > 0 ? afterFailures(before, blameless, breaker, now) : undefined;
  const caught = blameless.filter(({ failure }) => after && covers(after, failure.error));
  yield* saveRefunded(
    subject.name,
    judged.filter((each) => known.has(each.id) || caught.includes(each)),
  );
  if (after) yield* saveHold(subject, before, after);
  // Behind every other job, or one that always fails would be the probe each time.
  const probes = caught.filter(({ job }) => isProbe(before, job.startedAt));
  const lowest = probes.length > 0 ? yield* lowestRankUnder(subject, policies) : undefined;
  return caught.map((each) => [
    each.job.id,
    { attempt: mayBeRefunded(each.failure), held: true, behindRank: probes.includes(each) ? lowest : undefined },
  ]);
}

/**
 * Each hold is counted against the one job that begins it. Jobs that are refused together under a real rate limit so
 * share the blame thinly, while one that is always refused collects it all.
 */
function* blamelessRefusals(refused: readonly Failed[], before: Hold | undefined): Work<Failed[]> {
  const begun = yield* readHoldsBegun(refused.map(({ job }) => job.id));
  const blameless: Failed[] = [];
  for (const each of refused) {
    const begins = !isHolding(before) && blameless.length === 0;
    const holds = (begun.get(each.job.id) ?? 0) + Number(begins);
    if (begins) yield* saveHoldsBegun(each.job.id, holds);
    if (!beginsTooMany(holds)) blameless.push(each);
  }
  return blameless;
}

/** A service's probe that has neither ended its hold nor lengthened it says nothing, so the next one need not wait. */
function* allowNextProbes(jobs: readonly LockedAttempt[], policyOf: PolicyOf): Work<void> {
  const ended = jobs.flatMap(({ name, startedAt }) => {
    const service = serviceOf(policyOf(name));
    return service ? { service, startedAt } : [];
  });
  const probesAmong = (holds: Map<string, Hold>) =>
    ended.filter(({ service, startedAt }) => isProbe(holds.get(service.name), startedAt));
  if (ended.length === 0 || probesAmong(yield* readServiceHolds()).length === 0) return;
  yield* lockHolds();
  for (const { service } of probesAmong(yield* readServiceHolds())) yield* allowProbe(service);
}
