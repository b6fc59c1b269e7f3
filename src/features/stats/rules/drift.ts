import { ruleValuesFor } from "../../../alerts/rule-options.js";
import { formatDuration, HOUR } from "../../../base/duration.js";
import { command, share } from "../../../base/phrases.js";
import { countAbove, mergeHistograms, percentileMs } from "../histogram.js";
import { type Facts, sumOf, type TypeFacts } from "./facts.js";
import { type Finding, typesOf } from "./finding.js";

/** The 95th percentile of the run time is far above its usual value in both halves of the last hour. A spike is in one. */
export function durationDrift(type: TypeFacts, { now, settings }: Facts): Finding[] {
  const { enabled, factor, minIncrease, minJobs } = ruleValuesFor(settings["duration-drift"], type);
  const usualMs = type.usual?.p95Ms ?? null;
  if (!enabled || usualMs === null) return [];

  const { name, minutes } = type;
  const limitMs = Math.max(factor * usualMs, usualMs + minIncrease);
  const slowIn = (buckets: typeof minutes) => sumOf(buckets, ({ duration }) => countAbove(duration, limitMs));
  const jobsIn = (buckets: typeof minutes) => sumOf(buckets, ({ succeeded }) => succeeded);
  const drifts = (buckets: typeof minutes) => {
    const slow = slowIn(buckets);
    return slow >= minJobs / 2 && slow > 0.05 * jobsIn(buckets);
  };
  // Minutes around the middle count for neither half, so that one short spike cannot be in both.
  const earlier = minutes.filter(({ at }) => at < now - 0.6 * HOUR);
  const later = minutes.filter(({ at }) => at >= now - 0.4 * HOUR);
  if (!drifts(later) || !drifts(earlier)) return [];

  const p95Ms = percentileMs(mergeHistograms(later.map(({ body }) => body.duration)), 0.95) ?? limitMs;
  return [
    {
      rule: "duration-drift",
      subject: name,
      reason:
        `${name} has become slow: its slower runs (the 95th percentile) now take ${formatDuration(p95Ms)}, and usually ` +
        `${formatDuration(usualMs)}. In the last hour ${share(slowIn(minutes), jobsIn(minutes))} took over ${formatDuration(limitMs)}.`,
      severity: "warning",
      since: minutes.find((minute) => slowIn([minute]) > 0.05 * minute.body.succeeded)?.at ?? now,
      count: slowIn(later),
      classes: [],
      types: typesOf([type]),
      examples: "succeeded",
      firstAction:
        "This can wait for working hours. Ask the job's developers what has changed: a deploy, more data, or a slow " +
        `service. The figures: ${command("stats", "--name", name, "--since", "1h")}`,
      systemAction:
        "The jobs still succeed. If they get slower still, they may run into their timeouts or hold up others.",
    },
  ];
}
