import { anyIncidentOpen } from "../../alerts/queries.js";
import type { Rule, Sighting } from "../../alerts/rule.js";
import { join } from "../../db/sql.js";
import { readJobPolicies } from "../../engine/job/definitions.js";
import {
  anyFreshMiss,
  countMissesUnder,
  forgetMisses,
  lockFreshMisses,
  readMissedSchedules,
  readMissSubjects,
} from "./tick-queries.js";
import { addMisses, describeMissedRuns, describeRecovery, groupMisses } from "./wording.js";

const BATCH_SIZE = 1_000;
const SAMPLE_SIZE = 20;

/** One incident for each schedule, or one for many schedules of a job, from a missed tick until the next success. */
export const missedRun: Rule = {
  name: "missed-run",
  newClassLabel: "New cause",
  precondition: join([anyFreshMiss, anyIncidentOpen("missed-run")], " or "),

  *look(incidents, open, _settings, now) {
    const fresh = yield* lockFreshMisses(BATCH_SIZE);
    if (fresh.length === 0 && incidents.length === 0) return { sightings: [], more: false };
    const bySubject = new Map(incidents.map((incident) => [incident.subject, incident]));
    const known = (yield* readMissSubjects()).filter(({ subject }) => bySubject.has(subject));
    const groups = groupMisses(fresh, new Map(known.map(({ subject, job }) => [subject, job])));
    for (const [subject, misses] of groups) {
      if (!bySubject.has(subject)) bySubject.set(subject, yield* open(subject));
      yield* countMissesUnder(
        subject,
        misses.map((miss) => miss.schedule),
      );
    }

    const subjects = fresh.length > 0 ? yield* readMissSubjects() : known;
    const lasting = new Set(subjects.filter((each) => each.lasting > 0).map((each) => each.subject));
    const sightings = [...bySubject].map(([subject, incident]): Sighting => {
      const misses = groups.get(subject);
      const tally = misses ? addMisses(incident.tally, misses, now) : incident.tally;
      // After an outage the catch-up often succeeds before the alert is due, and people must still hear what was missed.
      return { incident, tally, cleared: !lasting.has(subject), mustTell: incident.lastAlert === null };
    });
    return { sightings, more: fresh.length === BATCH_SIZE };
  },

  *describe({ subject, tally, details }, now) {
    const { total, sample } = yield* readMissedSchedules(subject, SAMPLE_SIZE);
    const [top, ...rest] = sample;
    if (!top) return details;
    return describeMissedRuns({ total, sample: [top, ...rest] }, tally, (yield* readJobPolicies()).get(top.job), now);
  },

  *describeEnd({ subject }, before) {
    const { sample } = yield* readMissedSchedules(subject, 2);
    yield* forgetMisses(subject);
    return describeRecovery(subject, before, sample);
  },
};
