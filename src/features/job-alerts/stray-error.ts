import { addFailures } from "../../alerts/incident.js";
import type { Rule, Sighting } from "../../alerts/rule.js";
import { readJobPolicies } from "../../engine/job/definitions.js";
import { parseRefs } from "../../engine/job/refs.js";
import { anyStrayError, countStrayErrors, forgetStrayErrors, readStrayErrors } from "../../engine/run/stray-errors.js";
import { describeNoFurtherStray, describeStrayErrors } from "./stray-error-rules.js";

/** One incident for each job name. It ends once there has been no such error for `resolveAfter`. */
export const strayError: Rule = {
  name: "stray-error",
  about: "job",
  countNoun: "job",
  signs: anyStrayError,

  *look(incidents, open, { resolveAfterMs }, now) {
    const fresh = yield* countStrayErrors();
    const sightings: Sighting[] = [];
    for (const name of new Set([...incidents.map((each) => each.subject), ...fresh.map((each) => each.name)])) {
      const incident = incidents.find((each) => each.subject === name) ?? (yield* open(name));
      const failures = fresh.filter((each) => each.name === name).map(({ at }) => ({ at, errorClass: "stray" }));
      const tally = addFailures(incident.tally, failures);
      sightings.push({ incident, tally, cleared: now >= tally.lastAt + resolveAfterMs, mustTell: true });
    }
    return { sightings, more: false };
  },

  *describe(incident) {
    const strays = (yield* readStrayErrors(incident.subject)).map((each) => ({ ...each, refs: parseRefs(each.refs) }));
    return describeStrayErrors(incident, strays, (yield* readJobPolicies()).get(incident.subject));
  },

  *describeEnd({ subject }, before) {
    yield* forgetStrayErrors(subject);
    return describeNoFurtherStray(subject, before);
  },
};
