import { databaseTime, type Work } from "../../db/work.js";
import { readJobPolicies } from "../../engine/job/definitions.js";
import type { Failure } from "../../engine/job/job-error.js";
import type { JobPolicy } from "../../engine/job/job-policy.js";
import type { Report, Sparing } from "../../engine/settle/ending.js";
import type { LockedAttempt } from "../../engine/settle/queries.js";
import type { BreakerPolicy } from "./options.js";
import { afterErrors, afterFailure, type Breaker, isAtFault, isOutage, isProbe, mayBeSpared } from "./policy.js";
import {
  addBreakers,
  allowProbe,
  latestSuccessAt,
  lockBreakers,
  lowestRank,
  moveBreaker,
  readSpared,
  readTrippedBreakers,
  saveSpared,
} from "./queries.js";

interface Ended {
  job: LockedAttempt;
  report: Report;
}

interface Failed {
  job: LockedAttempt;
  failure: Failure;
}

/**
 * Tells breakers how these attempts ended, and returns what an open one does for each job, by id. It runs in the
 * transaction that records the errors, so the slots that they free are not filled again.
 */
export function* tripBreakers(
  ends: readonly Ended[],
  policyOf: (name: string) => JobPolicy | undefined,
): Work<Map<string, Sparing>> {
  const guarded = ends.filter(({ job }) => policyOf(job.name)?.breaker);
  const failed = guarded.flatMap(outageOf);
  const tripped = failed.length < guarded.length ? yield* readTrippedBreakers() : undefined;
  const probes = guarded.filter(({ job }) => isProbe(tripped?.get(job.name), job.startedAt));
  const sparings = new Map<string, Sparing>();
  const names = [...new Set([...failed, ...probes].map(({ job }) => job.name))];
  if (names.length === 0) return sparings;
  // The claim goes by the published policy. To spare a job that it does not hold would run that job without end.
  const published = yield* readJobPolicies();
  yield* addBreakers(names);
  for (const [name, breaker] of yield* lockBreakers(names)) {
    const policy = published.get(name)?.breaker;
    if (!policy) continue;
    const own = failed.filter(({ job }) => job.name === name);
    if (own.length > 0) for (const [id, sparing] of yield* trip(name, breaker, policy, own)) sparings.set(id, sparing);
    // This probe met no outage, so nothing speaks for a wait before the next.
    else if (breaker.phase === "open") yield* allowProbe(name);
  }
  return sparings;
}

function outageOf({ job, report }: Ended): Failed[] {
  return "failure" in report && isOutage(report.failure.error) ? [{ job, failure: report.failure }] : [];
}

function* trip(name: string, before: Breaker, policy: BreakerPolicy, failed: Failed[]): Work<[string, Sparing][]> {
  const now = yield* databaseTime();
  const lastSuccessAt = yield* latestSuccessAt(name);
  const known = yield* readSpared(failed.map(({ job }) => job.id));
  const judged = failed.map((each) => ({
    ...each,
    id: each.job.id,
    ...afterFailure(known.get(each.job.id), lastSuccessAt),
  }));
  const blameless = judged.filter((each) => !isAtFault(each));
  const errors = blameless.map(({ failure }) => failure.error);
  const after = afterErrors(before, errors, policy, { now, lastSuccessAt });
  const caught = after.phase === "closed" ? [] : blameless;
  yield* saveSpared(
    name,
    judged.filter((each) => known.has(each.id) || caught.includes(each)),
  );
  yield* moveBreaker(name, before, after);
  // Behind every other job, or one that always fails would be the probe each time.
  const behindRank = before.phase === "open" ? yield* lowestRank(name) : undefined;
  return caught.map(({ id, failure }) => [id, { excused: mayBeSpared(failure), behindRank }]);
}
