import { anyIncidentOpen } from "../../../alerts/queries.js";
import type { Rule, Sighting } from "../../../alerts/rule.js";
import type { MeasuredRule } from "../../../alerts/rule-thresholds.js";
import { join } from "../../../db/sql.js";
import { readJobPolicies } from "../../../engine/job/definitions.js";
import { addFinding, describeFinding, describeFindingOver } from "./finding.js";
import { anyFinding, readExamples, readFinding, readFindings } from "./queries.js";

type Traits = Pick<Rule, "lingers" | "about" | "newClassLabel" | "countNoun">;

const measured: [MeasuredRule, Traits][] = [
  ["no-worker", { newClassLabel: "Now also without a worker", countNoun: "waiting job" }],
  ["database-pressure", { lingers: true, newClassLabel: "What is new", countNoun: "job" }],
  ["failure-rate", { lingers: true, about: "job" }],
  ["backlog-age", { lingers: true, about: "queue", newClassLabel: "What is new", countNoun: "waiting job" }],
  ["throughput-drop", { lingers: true, about: "queue", countNoun: "waiting job" }],
  ["duration-drift", { lingers: true, about: "job", countNoun: "run" }],
];

/** One for them all, since the server plans each subquery anew at every check. */
const signs = join([anyFinding, anyIncidentOpen(...measured.map(([name]) => name))], " or ");

/** The rules over statistics. The watchdog judges them after each roll-up, so a check only reads what was found. */
export const measuredRules: readonly Rule[] = measured.map(([name, traits]) => fromFindings(name, traits));

function fromFindings(name: MeasuredRule, traits: Traits): Rule {
  return {
    name,
    ...traits,
    signs,

    *look(incidents, open, _settings, now) {
      const findings = yield* readFindings(name);
      const sightings: Sighting[] = incidents
        .filter(({ subject }) => !findings.some((finding) => finding.subject === subject))
        .map((incident) => ({ incident, tally: incident.tally, cleared: true }));
      for (const finding of findings) {
        const incident = incidents.find(({ subject }) => subject === finding.subject) ?? (yield* open(finding.subject));
        // Hiding goes by the job names, and routes by the severity.
        const { jobNames = [], severity } = incident.details ?? {};
        const names = finding.types.map((type) => type.name);
        const outdated = severity !== finding.severity || `${jobNames.toSorted()}` !== `${names.toSorted()}`;
        sightings.push({ incident, tally: addFinding(incident, finding, now), cleared: false, outdated });
      }
      return { sightings, more: false };
    },

    *describe({ subject }) {
      const finding = yield* readFinding(name, subject);
      return finding && describeFinding(finding, yield* readExamples(finding), yield* readJobPolicies());
    },

    // biome-ignore lint/correctness/useYield: these rules leave nothing behind to clean up
    *describeEnd({ subject }, before) {
      return describeFindingOver(name, subject, before);
    },
  };
}
