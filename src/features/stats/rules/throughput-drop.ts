import { ruleValuesFor } from "../../../alerts/rule-options.js";
import { groupBy } from "../../../base/collections.js";
import { formatDuration, MINUTE } from "../../../base/duration.js";
import { command, counted } from "../../../base/phrases.js";
import { capOn, scopesOf } from "../../../engine/claim/limits/limits.js";
import { attemptsOf, type Facts, minutesSince, sumOf, type TypeFacts, unexplainedWaitOf } from "./facts.js";
import { type Finding, jobsAre, namesOf, typesOf } from "./finding.js";
import { type Trails, trailOf } from "./trails.js";

/** A busy queue has a due job at every moment. Work waits only when one has been due for this share of the window. */
const WAITING_SHARE = 0.2;

interface Drop extends TypeFacts {
  window: number;
  done: number;
  expected: number;
}

/** One finding for each queue. Each job type is compared with itself, so a change in the mix of jobs is no drop. */
export function throughputDrop(facts: Facts, trails: Trails): Finding[] {
  const drops = facts.types.flatMap((type) => dropOf(type, facts, trails) ?? []);
  return [...groupBy(drops, ({ queue }) => queue)].map(([queue, types]): Finding => {
    const worst = types.reduce((most, each) => (each.due > most.due ? each : most));
    const count = types.reduce((sum, { due }) => sum + due, 0);
    return {
      rule: "throughput-drop",
      subject: queue,
      reason:
        `Queue "${queue}" has ${worst.done === 0 ? "stalled" : "slowed down"}: ${worst.name} had ${counted(worst.done, "run")} ` +
        `in the last ${formatDuration(worst.window)}, against ${Math.round(worst.expected).toLocaleString("en")} at its ` +
        `earlier pace, while ${jobsAre(count)} waiting (${namesOf(types)}).`,
      severity: "warning",
      since: facts.now - worst.window,
      count,
      classes: [],
      types: typesOf(types),
      examples: "waiting",
      firstAction:
        `See what holds the jobs with ${command("why", worst.name)}. Check that all workers are up, ` +
        "and whether a service that the jobs call has become slow.",
      systemAction: "Nothing is lost. The jobs are kept, and their work is late.",
    };
  });
}

function dropOf(type: TypeFacts, facts: Facts, trails: Trails): Drop | null {
  const { now, limits } = facts;
  const { enabled, window, share, minJobs } = ruleValuesFor(facts.settings["throughput-drop"], type);
  const { waitingSince = null, pace = 0 } = trailOf(trails, type.name) ?? {};
  if (!enabled || waitingSince === null || now - waitingSince < window) return null;
  if (type.due < minJobs || (unexplainedWaitOf(type, facts) ?? 0) < WAITING_SHARE * window) return null;
  // Whoever has set a limit by hand knows that less gets done.
  if (scopesOf(type).some((scope) => capOn(limits, scope, now)?.source === "override")) return null;
  const expected = (pace * window) / MINUTE;
  const done = sumOf(minutesSince(type, now - window), attemptsOf);
  return expected >= minJobs && done < share * expected ? { ...type, window, done, expected } : null;
}
