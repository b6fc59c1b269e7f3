import type { MeasuredRule } from "../../core/rule-thresholds.js";
import { addFinding, describeFinding, describeFindingOver } from "../../core/rules/finding.js";
import { readJobPolicies } from "../../store/definitions.js";
import { anyFinding, readExamples, readFinding, readFindings } from "../../store/findings.js";
import { anyIncidentOpen } from "../../store/incidents.js";
import { join } from "../../store/sql.js";
import type { Rule, Sighting } from "./rule.js";

/** The rules over statistics. The watchdog judges them after each roll-up, so a check only reads what was found. */
export const measuredRules: readonly Rule[] = [
  fromFindings("no-worker", { newClassLabel: "Now also without a worker", countNoun: "waiting job" }),
  fromFindings("database-pressure", { lingers: true, newClassLabel: "What is new", countNoun: "job" }),
  fromFindings("failure-rate", { lingers: true, about: "job" }),
  fromFindings("backlog-age", {
    lingers: true,
    about: "queue",
    newClassLabel: "What is new",
    countNoun: "waiting job",
  }),
  fromFindings("throughput-drop", { lingers: true, about: "queue", countNoun: "waiting job" }),
  fromFindings("duration-drift", { lingers: true, about: "job", countNoun: "run" }),
];

function fromFindings(
  name: MeasuredRule,
  traits: Pick<Rule, "lingers" | "about" | "newClassLabel" | "countNoun">,
): Rule {
  return {
    name,
    ...traits,
    signs: join([anyFinding(name), anyIncidentOpen(name)], " or "),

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
