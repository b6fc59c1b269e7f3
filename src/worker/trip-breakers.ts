import { afterErrors, type Breaker, isOutage } from "../core/breaker.js";
import type { BreakerPolicy } from "../core/breaker-options.js";
import type { Report, Sparing } from "../core/ending.js";
import type { JobError } from "../core/job-error.js";
import type { JobPolicy } from "../core/job-policy.js";
import { afterFailure, isAtFault, mayBeSpared } from "../core/sparing.js";
import { addBreakers, latestSuccessAt, lockBreakers, moveBreaker } from "../store/breakers.js";
import { readJobPolicies } from "../store/definitions.js";
import type { LockedAttempt } from "../store/endings.js";
import { lowestRank, readSpared, saveSpared } from "../store/spared.js";
import { databaseTime, type Work } from "../store/work.js";

interface Failed {
  job: LockedAttempt;
  error: JobError;
}

/**
 * Tells breakers of these attempts' errors, and returns the jobs that an open one spares, by id. It runs in the
 * transaction that records the errors, so the slots that they free are not filled again.
 */
export function* tripBreakers(
  ends: readonly { job: LockedAttempt; report: Report }[],
  policyOf: (name: string) => JobPolicy | undefined,
): Work<Map<string, Sparing>> {
  const failed = ends.flatMap(({ job, report }): Failed[] =>
    "failure" in report && isOutage(report.failure.error) && policyOf(job.name)?.breaker
      ? [{ job, error: report.failure.error }]
      : [],
  );
  const sparings = new Map<string, Sparing>();
  if (failed.length === 0) return sparings;
  // The claim goes by the published policy. To spare a job that it does not hold would run that job without end.
  const published = yield* readJobPolicies();
  const names = [...new Set(failed.map(({ job }) => job.name))];
  yield* addBreakers(names);
  for (const [name, breaker] of yield* lockBreakers(names)) {
    const policy = published.get(name)?.breaker;
    if (!policy) continue;
    const own = failed.filter(({ job }) => job.name === name);
    for (const [id, sparing] of yield* trip(name, breaker, policy, own)) sparings.set(id, sparing);
  }
  return sparings;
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
  const errors = blameless.map(({ error }) => error);
  const after = afterErrors(before, errors, policy, { now, lastSuccessAt });
  const spared = after.phase === "closed" ? [] : blameless.filter(({ error }) => mayBeSpared(error));
  yield* saveSpared(
    name,
    judged.filter((each) => known.has(each.id) || spared.includes(each)),
  );
  yield* moveBreaker(name, before, after);
  // Behind every other job, or one that always fails would be the probe each time.
  const behindRank = before.phase === "open" ? yield* lowestRank(name) : undefined;
  return spared.map(({ id }) => [id, { behindRank }]);
}
