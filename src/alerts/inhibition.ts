import type { RuleName } from "./message.js";

export interface OpenIncident {
  id: string;
  rule: RuleName;
  subject: string;
  /** Empty when it is not about particular jobs. */
  jobNames: readonly string[];
}

/** Which incident makes which other one needless while it lasts. A rule that is no symptom here is never hidden. */
const hides: readonly {
  cause: RuleName;
  symptom: RuleName;
  when(cause: OpenIncident, symptom: OpenIncident): boolean;
}[] = [
  { cause: "no-worker", symptom: "backlog-age", when: coversJobs },
  { cause: "no-worker", symptom: "throughput-drop", when: coversJobs },
  { cause: "dead-letters", symptom: "failure-rate", when: sameJob },
  { cause: "breaker-open", symptom: "failure-rate", when: sameJob },
];

export function findCause(symptom: OpenIncident, ongoing: readonly OpenIncident[]): OpenIncident | null {
  for (const row of hides) {
    if (row.symptom !== symptom.rule) continue;
    const cause = ongoing.find((each) => each.rule === row.cause && row.when(each, symptom));
    if (cause) return cause;
  }
  return null;
}

function sameJob(cause: OpenIncident, symptom: OpenIncident): boolean {
  return cause.subject === symptom.subject;
}

function coversJobs(cause: OpenIncident, symptom: OpenIncident): boolean {
  return symptom.jobNames.length > 0 && symptom.jobNames.every((name) => cause.jobNames.includes(name));
}
