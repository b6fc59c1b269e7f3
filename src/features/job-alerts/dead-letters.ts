import { addFailures } from "../../alerts/incident.js";
import type { Rule } from "../../alerts/rule.js";
import { readJobPolicies } from "../../engine/job/definitions.js";
import { readFollowUpNote } from "../batches/queries.js";
import {
  attachDeadLetters,
  clearedIncidents,
  deadLetterFacts,
  deadLetterFates,
  deadLettersChanged,
  lockNewDeadLetters,
} from "./dead-letter-queries.js";
import { describeDeadLetters, describeRecovery } from "./dead-letter-wording.js";

const BATCH = 2_000;

/** One incident for each job name. Each dead letter is counted once, when it is attached to that incident. */
export const deadLetters: Rule = {
  name: "dead-letters",
  about: "job",
  signs: deadLettersChanged,

  *look(incidents, open) {
    const letters = yield* lockNewDeadLetters(BATCH);
    const byName = new Map(incidents.map((incident) => [incident.subject, { incident, tally: incident.tally }]));
    for (const name of new Set(letters.map((letter) => letter.name))) {
      const incident = byName.get(name)?.incident ?? (yield* open(name));
      const own = letters.filter((letter) => letter.name === name);
      yield* attachDeadLetters(
        incident.id,
        own.map((letter) => letter.id),
      );
      byName.set(name, { incident, tally: addFailures(incident.tally, own) });
    }
    const cleared = yield* clearedIncidents();
    return {
      sightings: [...byName.values()].map((seen) => ({ ...seen, cleared: cleared.has(seen.incident.id) })),
      more: letters.length === BATCH,
    };
  },

  // With every dead letter requeued there are no facts. The alert then waits for one of them to die again.
  *describe(incident, now) {
    const facts = yield* deadLetterFacts(incident.id);
    if (!facts) return null;
    const followUpNote = yield* readFollowUpNote({ incidentId: incident.id });
    const policy = (yield* readJobPolicies()).get(incident.subject);
    return describeDeadLetters(incident, { ...facts, followUpNote }, policy, now);
  },

  *describeEnd(incident, before) {
    return describeRecovery(incident, before, yield* deadLetterFates(incident.id));
  },
};
