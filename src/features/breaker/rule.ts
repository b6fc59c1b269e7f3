import type { Incident } from "../../alerts/incident.js";
import { anyIncidentOpen } from "../../alerts/queries.js";
import type { Rule, Sighting } from "../../alerts/rule.js";
import { ruleValuesFor } from "../../alerts/rule-options.js";
import { join } from "../../db/sql.js";
import { readJobPolicies } from "../../engine/job/definitions.js";
import type { Breaker, TrippedBreaker } from "./policy.js";
import { anyBreakerTripped, lockBreakers, readBreakers, readHeldJobs, readTrippedBreakers } from "./queries.js";
import { describeClosedBreaker, describeOpenBreaker } from "./wording.js";

/** One incident for each job name, from when its breaker opens until it has fully closed. */
export const breakerOpen: Rule = {
  name: "breaker-open",
  about: "job",
  precondition: join([anyBreakerTripped, anyIncidentOpen("breaker-open")], " or "),

  *look(incidents, open, { rules }) {
    const breakers = yield* readTrippedBreakers();
    const sightings = incidents.map((incident): Sighting => {
      const breaker = breakers.get(incident.subject);
      const lasts = isAbout(incident, breaker);
      return { incident, tally: lasts ? breaker.outage.tally : incident.tally, cleared: !lasts };
    });
    const unseen = [...breakers.keys()].filter((name) => !incidents.some((incident) => incident.subject === name));
    if (unseen.length === 0) return { sightings, more: false };

    const policies = yield* readJobPolicies();
    const wanted = unseen.filter((name) => {
      const policy = policies.get(name);
      return policy && ruleValuesFor(rules["breaker-open"], policy).enabled;
    });
    // Locked, because a new incident must be described, and its breaker could close before then.
    for (const [name, breaker] of yield* lockBreakers(wanted)) {
      if (breaker.phase === "closed") continue;
      sightings.push({ incident: yield* open(name), tally: breaker.outage.tally, cleared: false });
    }
    return { sightings, more: false };
  },

  *describe(incident, now) {
    const name = incident.subject;
    const breaker = (yield* readTrippedBreakers()).get(name);
    if (!isAbout(incident, breaker)) return null;
    return describeOpenBreaker(name, breaker, yield* readHeldJobs(name), (yield* readJobPolicies()).get(name), now);
  },

  *describeEnd({ subject }, before) {
    const breaker = (yield* readBreakers()).get(subject);
    return describeClosedBreaker(subject, before, breaker?.phase === "closed" ? breaker.closing : null);
  },
};

/** A breaker can close and open again between two checks, and that is another outage. */
function isAbout({ tally }: Incident, breaker: Breaker | undefined): breaker is TrippedBreaker {
  return breaker?.phase !== "closed" && breaker?.outage.tally.firstAt === tally.firstAt;
}
