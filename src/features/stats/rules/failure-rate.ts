import { remedyFor } from "../../../admin/inspect/remedies.js";
import { formatMoment } from "../../../alerts/message.js";
import { ruleValuesFor } from "../../../alerts/rule-options.js";
import { formatDuration } from "../../../base/duration.js";
import { command, share } from "../../../base/phrases.js";
import { serviceOf } from "../../../engine/claim/limits/limits.js";
import type { ErrorClass } from "../../../engine/job/job-error.js";
import { bodiesOf, type JobBucket, mergeJobs } from "../buckets.js";
import { attemptsOf, type Facts, minutesSince, sumOf, type TypeFacts } from "./facts.js";
import { type StoredFinding, typesOf } from "./stored-finding.js";

/** After so many successes in a row the failures are over, whatever the window still holds. */
export const RECOVERED_AFTER = 10;
/** From here on retries outnumber new work. */
const STORM_SHARE = 0.5;
const STORM_SIZE = 5;

/** Whether enough attempts have failed for the rule to need the job type's streak. */
export function needsStreak(type: TypeFacts, { settings }: Pick<Facts, "settings">): boolean {
  const { enabled, inARow, minFailures } = ruleValuesFor(settings["failure-rate"], type);
  return enabled && sumOf(type.minutes, ({ failed }) => failed) >= Math.min(inARow, minFailures);
}

/**
 * Failures that are being retried: in a row, as a spike, or as a storm. An attempt that made a dead letter is that
 * rule's, and with `databaseBlamed` so is one that the database failed. A 429 that holds a key or a service is left to the
 * rules about those.
 */
export function failureRate(type: TypeFacts, facts: Facts, databaseBlamed: boolean): StoredFinding | null {
  const { now } = facts;
  const { name, streak } = type;
  const values = ruleValuesFor(facts.settings["failure-rate"], type);
  if (!values.enabled || !streak || streak.lastFailureAt === null) return null;
  if (streak.lastFailureAt < now - values.window || streak.successes >= RECOVERED_AFTER) return null;

  const policy = facts.limits.jobs.get(name);
  const holdsOn429 = policy !== undefined && (policy.perKey !== null || serviceOf(policy) !== null);
  const refusalsIn = (body: JobBucket) => (holdsOn429 ? (body.errors["rate-limit"] ?? 0) : 0);
  const minutes = minutesSince(type, now - values.window);
  const attempts = sumOf(minutes, attemptsOf);
  const failed = sumOf(minutes, (body) =>
    Math.max(0, body.failed - (body.dead - (body.unstarted ?? 0)) - refusalsIn(body)),
  );
  if (databaseBlamed && 2 * sumOf(minutes, (body) => body.strained) > failed) return null;
  const rate = failed / attempts;
  const usual = type.usual?.failureShare ?? null;
  const storm = failed >= STORM_SIZE * values.minFailures && rate >= Math.max(STORM_SHARE, values.share);
  const spike = failed >= values.minFailures && rate >= Math.max(values.share, 2 * (usual ?? 0));
  const repeated = streak.failures - sumOf(minutesSince(type, streak.failingSince ?? now), refusalsIn) >= values.inARow;
  if (!storm && !spike && !repeated) return null;

  const firstInWindow = minutes.find(({ body }) => body.failed > 0 && body.failed >= (rate / 2) * attemptsOf(body));
  const since = (storm || spike ? firstInWindow?.at : streak.failingSince) ?? now;
  const extent =
    `${share(failed, attempts)} attempts failed in the last ${formatDuration(values.window)} ` +
    `(${percent(rate)}${usual === null ? "" : `; usually ${percent(usual)}`})`;
  let reason = `keeps failing: ${streak.failures} attempts have failed with no success between them, since ${formatMoment(since)}.`;
  if (storm) reason = `is in a retry storm, with more retries than new work: ${extent}.`;
  else if (spike) reason = `is failing far more than it should: ${extent}.`;

  const topIn = (buckets: TypeFacts["minutes"]) =>
    Object.entries(mergeJobs(bodiesOf(buckets)).errors)
      .filter(([errorClass]) => !holdsOn429 || errorClass !== "rate-limit")
      .sort(([, a], [, b]) => b - a)[0]?.[0];
  // A streak can be ahead of the window's counts, and a made-up class would end the inhibition by a breaker's incident.
  const top = (topIn(minutes) ?? topIn(type.minutes) ?? "other") as ErrorClass;
  const relief = storm ? ` To stop the retries until then: ${command("pause", "--job", name, "--for", "15m")}` : "";
  return {
    rule: "failure-rate",
    subject: name,
    reason: `${name} ${reason}`,
    severity: storm || repeated ? "error" : "warning",
    since,
    count: storm || spike ? failed : streak.failures,
    classes: [top],
    types: typesOf([type]),
    examples: "failed",
    firstAction: `${remedyFor(top)}, the waiting jobs go through by themselves.${relief}`,
    systemAction:
      "The jobs are being retried, so their work is late but not lost. One that runs out of attempts is kept as a dead letter, with an alert of its own.",
  };
}

function percent(share: number): string {
  return share > 0 && share < 0.01 ? "under 1 %" : `${Math.round(share * 100)} %`;
}
