import { addFailures } from "../../alerts/incident.js";
import type { Rule, Sighting } from "../../alerts/rule.js";
import { ruleValuesFor } from "../../alerts/rule-options.js";
import {
  anyOverflow,
  countOverflows,
  forgetOverflowTotals,
  readOverflowTotals,
} from "../../engine/enqueue/backpressure/overflows.js";
import { readJobPolicies } from "../../engine/job/definitions.js";
import { ownership } from "../stats/rules/finding.js";
import { describeFullQueue, describeRoomAgain } from "./queue-full-rules.js";

const BATCH = 2_000;

/** One incident for each queue. It ends once no job has been over a limit for `resolveAfter`. */
export const queueFull: Rule = {
  name: "queue-full",
  about: "queue",
  newClassLabel: "Jobs are now also",
  countNoun: "job",
  signs: anyOverflow,

  *look(incidents, open, { rules, resolveAfterMs }, now) {
    const fresh = yield* countOverflows(BATCH);
    const sightings: Sighting[] = [];
    for (const queue of new Set([...incidents.map((each) => each.subject), ...fresh.map((each) => each.queue)])) {
      const { enabled } = ruleValuesFor(rules["queue-full"], { name: "", queue });
      const incident = incidents.find((each) => each.subject === queue) ?? (enabled ? yield* open(queue) : null);
      if (!incident) {
        yield* forgetOverflowTotals(queue);
        continue;
      }
      const own = fresh.filter((each) => each.queue === queue);
      const moments = own.flatMap(({ fate, firstAt, lastAt }) =>
        [firstAt, lastAt].map((at) => ({ at, errorClass: fate })),
      );
      const count = own.reduce((sum, each) => sum + each.jobs, incident.tally.count);
      const tally = { ...addFailures(incident.tally, moments), count };
      sightings.push({ incident, tally, cleared: !enabled || now >= tally.lastAt + resolveAfterMs, mustTell: enabled });
    }
    return { sightings, more: fresh.length === BATCH };
  },

  *describe(incident, now) {
    const jobs = [...(yield* readJobPolicies()).values()].filter(({ queue }) => queue === incident.subject);
    return { ...describeFullQueue(incident, yield* readOverflowTotals(incident.subject), now), ...ownership(jobs) };
  },

  *describeEnd(incident, before) {
    yield* forgetOverflowTotals(incident.subject);
    return describeRoomAgain(incident, before);
  },
};
