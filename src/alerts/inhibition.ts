import type { RuleName } from "../admin/inspect/finding.js";
import type { SilenceTarget, SilenceView } from "../admin/inspect/status-parts.js";
import { sentence } from "../base/phrases.js";

export interface OpenIncident {
  id: string;
  rule: RuleName;
  subject: string;
  /** Empty when it is not about particular jobs. */
  jobNames: readonly string[];
}

interface Inhibition {
  cause: RuleName;
  symptom: RuleName;
  when(cause: OpenIncident, symptom: OpenIncident): boolean;
}

/** Which incident makes which other one needless while it lasts. A rule that is no symptom here is never inhibited. */
const inhibitions: readonly Inhibition[] = [
  { cause: "no-worker", symptom: "backlog-age", when: coversJobs },
  { cause: "no-worker", symptom: "throughput-drop", when: coversJobs },
  { cause: "dead-letters", symptom: "failure-rate", when: sameJob },
  { cause: "breaker-open", symptom: "failure-rate", when: sameJob },
];

export function findCause(symptom: OpenIncident, ongoing: readonly OpenIncident[]): OpenIncident | null {
  for (const row of inhibitions) {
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

/** Of the silences that cover the incident, the one that ends last. */
export function findSilence(
  incident: { id: string; rule: RuleName; subject: string },
  silences: readonly SilenceView[],
): SilenceView | null {
  const covering = silences.filter(
    (silence) =>
      (silence.incident ?? incident.id) === incident.id &&
      (silence.rule ?? incident.rule) === incident.rule &&
      (silence.subject ?? incident.subject) === incident.subject,
  );
  return covering.sort((a, b) => Date.parse(b.until) - Date.parse(a.until))[0] ?? null;
}

/** "incident 7", "stuck alerts about report", "every alert". */
export function describeTarget({ incident, rule, subject }: SilenceTarget): string {
  if (incident !== null) return `incident ${incident}`;
  if (rule === null && subject === null) return "every alert";
  return `${rule === null ? "" : `${rule} `}alerts${subject === null ? "" : ` about ${subject}`}`;
}

export function describeSilence({ id, by, until, reason }: SilenceView): string {
  const end = `${until.slice(0, 10)} ${until.slice(11, 16)} UTC`;
  return sentence(`Silenced by ${by} until ${end} (silence ${id}): ${reason}`);
}
