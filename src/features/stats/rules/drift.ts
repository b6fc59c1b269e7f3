import { ruleValuesFor } from "../../../alerts/rule-options.js";
import { groupBy } from "../../../base/collections.js";
import { DAY, formatDuration, HOUR, MINUTE } from "../../../base/duration.js";
import { command, counted, share } from "../../../base/phrases.js";
import { capOn, scopesOf } from "../../../engine/claim/limits/limits.js";
import { type Bucket, type BucketSpan, bodiesOf, mergeJobs, startOf } from "../buckets.js";
import { countAbove, percentileMs } from "../histogram.js";
import { type RuleState, stateOf } from "../memory.js";
import { attemptsOf, type Facts, minutesSince, sumOf, type TypeFacts, type Usual, unexplainedWaitOf } from "./facts.js";
import { describeWaiting, dueIn, ONLY_LATE, type StoredFinding, typesOf } from "./stored-finding.js";

/** A busy queue has a due job at every moment. Work waits only when one has been due for this share of the window. */
const WAITING_SHARE = 0.2;
const DAYS = 14;
const ENOUGH_JOBS = 100;
const ENOUGH_IN_HOURS = 20;

/** The 95th percentile of the run time is far above its usual value in both halves of the last hour. A spike is in one. */
export function durationDrift(type: TypeFacts, { now, settings }: Facts): StoredFinding | null {
  const { enabled, factor, minIncrease, minJobs } = ruleValuesFor(settings["duration-drift"], type);
  const usualMs = type.usual?.p95Ms ?? null;
  if (!enabled || usualMs === null) return null;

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
  if (!drifts(later) || !drifts(earlier)) return null;

  const p95Ms = percentileMs(mergeJobs(bodiesOf(later)).duration, 0.95) ?? limitMs;
  return {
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
  };
}

/** One finding for each queue. Each job type is compared with itself, so a change in the mix of jobs is no drop. */
export function throughputDrop(facts: Facts, state: RuleState): StoredFinding[] {
  const drops = facts.types.flatMap((type) => dropOf(type, facts, state) ?? []);
  return [...groupBy(drops, ({ queue }) => queue)].map(([queue, types]): StoredFinding => {
    const worst = types.reduce((most, each) => (each.due > most.due ? each : most));
    return {
      rule: "throughput-drop",
      subject: queue,
      reason:
        `Queue "${queue}" has ${worst.done === 0 ? "stalled" : "slowed down"}: ${worst.name} had ${counted(worst.done, "run")} ` +
        `in the last ${formatDuration(worst.window)}, against ${Math.round(worst.expected).toLocaleString("en")} at its ` +
        `earlier pace, while ${describeWaiting(types)}.`,
      severity: "warning",
      since: facts.now - worst.window,
      count: dueIn(types),
      classes: [],
      types: typesOf(types),
      examples: "waiting",
      firstAction:
        `See what holds the jobs with ${command("why", worst.name)}. Check that all workers are up, ` +
        "and whether a service that the jobs call has become slow.",
      systemAction: ONLY_LATE,
    };
  });
}

function dropOf(type: TypeFacts, facts: Facts, state: RuleState) {
  const { now, limits } = facts;
  const { enabled, window, share, minJobs } = ruleValuesFor(facts.settings["throughput-drop"], type);
  const { waitingSince = null, pace = 0 } = stateOf(state, type.name) ?? {};
  if (!enabled || waitingSince === null || now - waitingSince < window) return null;
  if (type.due < minJobs || (unexplainedWaitOf(type, facts) ?? 0) < WAITING_SHARE * window) return null;
  // Whoever has set a limit by hand knows that less gets done.
  if (scopesOf(type).some((scope) => capOn(limits, scope, now)?.source === "override")) return null;
  const expected = (pace * window) / MINUTE;
  const done = sumOf(minutesSince(type, now - window), attemptsOf);
  return expected >= minJobs && done < share * expected ? { ...type, window, done, expected } : null;
}

/** The whole days before today, and on each of them the hours around this time. Today may be the trouble itself. */
export function usualSpans(now: number): { days: BucketSpan; hours: BucketSpan[] } {
  const today = startOf(now, DAY);
  const hours = Array.from({ length: DAYS }, (_, index) => {
    const at = startOf(now, HOUR) - (index + 1) * DAY;
    return { width: HOUR, from: at - HOUR, to: at + 2 * HOUR };
  });
  return { days: { width: DAY, from: today - DAYS * DAY, to: today }, hours };
}

/** By name. A single day may be only its last minutes, so a usual duration needs two. */
export function usualByName(days: readonly Bucket<"job">[], hours: readonly Bucket<"job">[]): [string, Usual][] {
  const hoursByName = groupBy(hours, ({ name }) => name);
  return [...groupBy(days, ({ name }) => name)].map(([name, own]) => {
    const whole = mergeJobs(bodiesOf(own));
    const around = mergeJobs(bodiesOf(hoursByName.get(name)));
    const known = [whole, ...(around.succeeded >= ENOUGH_IN_HOURS ? [around] : [])];
    const p95Ms = Math.max(...known.map(({ duration }) => percentileMs(duration, 0.95) ?? 0));
    const usual = {
      failureShare: attemptsOf(whole) >= ENOUGH_JOBS ? whole.failed / attemptsOf(whole) : null,
      p95Ms: own.length >= 2 && whole.succeeded >= ENOUGH_JOBS ? p95Ms : null,
    };
    return [name, usual];
  });
}
