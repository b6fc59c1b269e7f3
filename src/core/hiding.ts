import type { RuleName } from "./alert-message.js";

export interface Trouble {
  id: string;
  rule: RuleName;
  subject: string;
  /** Empty when it is not about particular queues. */
  queues: readonly string[];
}

/** Which incident makes which other one needless while it lasts. A rule that is no symptom here is never hidden. */
const hides: readonly { cause: RuleName; symptom: RuleName; when(cause: Trouble, symptom: Trouble): boolean }[] = [
  { cause: "no-worker", symptom: "backlog-age", when: coversQueues },
  { cause: "no-worker", symptom: "throughput-drop", when: coversQueues },
  { cause: "dead-letters", symptom: "failure-rate", when: sameJob },
  { cause: "breaker-open", symptom: "failure-rate", when: sameJob },
];

export function findCause(symptom: Trouble, ongoing: readonly Trouble[]): Trouble | null {
  for (const row of hides) {
    if (row.symptom !== symptom.rule) continue;
    const cause = ongoing.find((each) => each.rule === row.cause && row.when(each, symptom));
    if (cause) return cause;
  }
  return null;
}

function sameJob(cause: Trouble, symptom: Trouble): boolean {
  return cause.subject === symptom.subject;
}

function coversQueues(cause: Trouble, symptom: Trouble): boolean {
  return cause.queues.length === 0 || symptom.queues.every((queue) => cause.queues.includes(queue));
}
