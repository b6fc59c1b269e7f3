import { addFailures } from "../../alerts/incidents/incident.js";
import { noDetails, sampleRefs } from "../../alerts/message.js";
import type { Rule, Sighting } from "../../alerts/rule.js";
import { counted, listSome } from "../../base/phrases.js";
import { readJobPolicies } from "../../engine/job/definitions.js";
import { anyBatchAlert, clearBatchAlerts, raiseBatchAlerts, readAlertedBatches } from "./queries/alerts.js";

/** One incident for each job name. Nothing tells when missing items are made up for by hand, so then it ends by `resolveAfter`. */
export const batchIncomplete: Rule = {
  name: "batch-incomplete",
  about: "job",
  precondition: anyBatchAlert,

  *look(incidents, open, { resolveAfterMs }, now) {
    const fresh = yield* raiseBatchAlerts();
    const sightings: Sighting[] = [];
    for (const name of new Set([...incidents.map((each) => each.subject), ...fresh.map((each) => each.name)])) {
      const incident = incidents.find((each) => each.subject === name) ?? (yield* open(name));
      const failures = fresh.filter((each) => each.name === name).map(({ at }) => ({ at, errorClass: "incomplete" }));
      const tally = addFailures(incident.tally, failures);
      // A requeued job takes its batch up again, and then there is nothing left to tell.
      const mustTell = (yield* readAlertedBatches(name)).length > 0;
      sightings.push({ incident, tally, cleared: !mustTell || now >= tally.lastAt + resolveAfterMs, mustTell });
    }
    return { sightings, more: false };
  },

  *describe({ subject }) {
    const batches = yield* readAlertedBatches(subject);
    const [last, ...earlier] = batches;
    if (!last) return null;
    const policy = (yield* readJobPolicies()).get(subject);
    const others = earlier.length > 0 ? ` Also incomplete: ${listSome(earlier.map((batch) => batch.id))}.` : "";
    return {
      ...noDetails,
      summary: `${subject}: batch ${last.id} is incomplete. It stopped after ${counted(last.items, "item")}, and the rest was not enqueued.${others}`,
      severity: "error",
      feature: policy?.feature ?? null,
      // The reason is a user's error text, so it goes only where an alert scrubs it again.
      topError: last.reason,
      lastError: last.reason,
      refs: sampleRefs(batches.map((batch) => batch.refs)),
      owner: policy?.owner ?? null,
      firstAction:
        "Fix the cause. If a job was filling the batch, requeue that job. If not, enqueue the missing items.",
      systemAction: "The chunks that were stored still run. An incomplete batch's follow-up does not.",
    };
  },

  *describeEnd({ subject }, before) {
    if ((yield* readAlertedBatches(subject)).length === 0) {
      const summary = `${subject}: each batch that was cut short has been taken up again or cancelled.`;
      return { ...before, summary, firstAction: "Nothing to do.", systemAction: "Closed the incident." };
    }
    yield* clearBatchAlerts(subject);
    return {
      ...before,
      summary: `${subject}: no further batch has been cut short.`,
      firstAction: "Check that the missing items have been enqueued.",
      systemAction: "Closed the incident. That does not complete its batches.",
    };
  },
};
