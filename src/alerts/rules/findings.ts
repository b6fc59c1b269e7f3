import type { MeasuredRule } from "../../core/rule-thresholds.js";
import { addFinding, describeFinding, describeFindingOver } from "../../core/rules/finding.js";
import { readJobPolicies } from "../../store/definitions.js";
import { anyFinding, readExamples, readFinding, readFindings } from "../../store/findings.js";
import { anyIncidentOpen } from "../../store/incidents.js";
import { join } from "../../store/sql.js";
import type { Rule, Sighting } from "./rule.js";

/** The rules over statistics. The watchdog judges them after each roll-up, so a check only reads what was found. */
export const measuredRules: readonly Rule[] = [
  fromFindings("no-worker", { newClassLabel: "Now also" }),
  fromFindings("database-pressure", { lingers: true, newClassLabel: "Now also" }),
  fromFindings("failure-rate", { lingers: true, about: "job" }),
  fromFindings("backlog-age", { lingers: true, about: "queue", newClassLabel: "Now also" }),
  fromFindings("throughput-drop", { lingers: true, about: "queue" }),
  fromFindings("duration-drift", { lingers: true, about: "job" }),
];

function fromFindings(name: MeasuredRule, traits: Pick<Rule, "lingers" | "about" | "newClassLabel">): Rule {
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
        sightings.push({ incident, tally: addFinding(incident, finding, now), cleared: false });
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
