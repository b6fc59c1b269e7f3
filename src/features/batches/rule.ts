import { addFailures } from "../../alerts/incident.js";
import type { Rule, Sighting } from "../../alerts/rule.js";
import { readJobPolicies } from "../../engine/job/definitions.js";
import { anyBatchAlert, clearBatchAlerts, raiseBatchAlerts, readAlertedBatches } from "./batch-alerts.js";
import { describeIncompleteBatches, describeNoFurtherBatch } from "./batch-incomplete.js";

/** One incident for each job name. Nothing tells when the missing items are made up for, so it ends by `resolveAfter`. */
export const batchIncomplete: Rule = {
  name: "batch-incomplete",
  about: "job",
  signs: anyBatchAlert,

  *look(incidents, open, { resolveAfterMs }, now) {
    const fresh = yield* raiseBatchAlerts();
    const sightings: Sighting[] = [];
    for (const name of new Set([...incidents.map((each) => each.subject), ...fresh.map((each) => each.name)])) {
      const incident = incidents.find((each) => each.subject === name) ?? (yield* open(name));
      const failures = fresh.filter((each) => each.name === name).map(({ at }) => ({ at, errorClass: "incomplete" }));
      const tally = addFailures(incident.tally, failures);
      const cleared = now >= tally.lastAt + resolveAfterMs;
      // A requeued job takes its batch up again, and then there is nothing left to tell.
      sightings.push({ incident, tally, cleared, mustTell: (yield* readAlertedBatches(name)).length > 0 });
    }
    return { sightings, more: false };
  },

  *describe({ subject }) {
    const [last, ...earlier] = yield* readAlertedBatches(subject);
    return last
      ? describeIncompleteBatches(subject, [last, ...earlier], (yield* readJobPolicies()).get(subject))
      : null;
  },

  *describeEnd({ subject }, before) {
    yield* clearBatchAlerts(subject);
    return describeNoFurtherBatch(subject, before);
  },
};
