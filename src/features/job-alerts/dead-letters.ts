import { readDeadLetterNote } from "../../admin/hooks.js";
import { addFailures } from "../../alerts/incident.js";
import type { Rule } from "../../alerts/rule.js";
import { readJobPolicies } from "../../engine/job/definitions.js";
import {
  attachDeadLetters,
  clearedIncidents,
  deadLetterFacts,
  deadLetterFates,
  deadLettersChanged,
  lockNewDeadLetters,
} from "./dead-letter-queries.js";
import { describeDeadLetters, describeRecovery } from "./dead-letter-wording.js";
import { byIncident } from "./subjects.js";

const BATCH = 2_000;

/** One incident for each job name. Each dead letter is counted once, when it is attached to that incident. */
export const deadLetters: Rule = {
  name: "dead-letters",
  about: "job",
  precondition: deadLettersChanged,

  *look(incidents, open) {
    const letters = yield* lockNewDeadLetters(BATCH);
    const groups = yield* byIncident(incidents, open, letters, ({ name }) => name);
    for (const [incident, own] of groups) yield* attachDeadLetters(incident.id, own);
    const cleared = yield* clearedIncidents();
    const sightings = groups.map(([incident, own]) => ({
      incident,
      tally: addFailures(incident.tally, own),
      cleared: cleared.has(incident.id),
    }));
    return { sightings, more: letters.length === BATCH };
  },

  // With every dead letter requeued there are no facts. The alert then waits for one of them to die again.
  *describe(incident, now, hooks) {
    const facts = yield* deadLetterFacts(incident.id);
    if (!facts) return null;
    const followUpNote = yield* readDeadLetterNote({ incidentId: incident.id }, hooks);
    const policy = (yield* readJobPolicies()).get(incident.subject);
    return describeDeadLetters(incident, { ...facts, followUpNote }, policy, now);
  },

  *describeEnd(incident, before) {
    return describeRecovery(incident, before, yield* deadLetterFates(incident.id));
  },
};
