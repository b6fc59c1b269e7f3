import { buildAlert } from "../../src/alerts/message.js";
import type { JobPolicy } from "../../src/engine/job/job-policy.js";
import {
  type DeadLetterExample,
  type DeadLetterFacts,
  describeDeadLetters,
} from "../../src/features/job-alerts/dead-letter-wording.js";

const firstAt = Date.parse("2026-03-02T09:02:10Z");

export const sampleLetter: DeadLetterExample = {
  id: "41",
  cause: "auth (HTTP 401)",
  deadReason: "permanent",
  error: { class: "auth", message: "The key has expired.", step: "Send e-mail" },
  lastCompletedStep: "Render",
};

export const sampleIncident = {
  id: "7",
  rule: "dead-letters" as const,
  subject: "send-mail",
  tally: { count: 12, firstAt, lastAt: firstAt, classes: ["auth"] },
};

export function sampleAlert(facts: Partial<DeadLetterFacts> = {}, policy: Partial<JobPolicy> = {}, afterMs = 30_000) {
  const now = firstAt + afterMs;
  const details = describeDeadLetters(
    sampleIncident,
    { left: 12, top: sampleLetter, last: sampleLetter, sample: [{ id: "41", refs: { account: "acme" } }], ...facts },
    { feature: "Onboarding", owner: "Support", firstAction: null, ...policy },
    now,
  );
  return buildAlert(
    "incident.opened",
    { ...sampleIncident, details },
    { environment: "production", dashboardUrl: null },
    now,
  );
}
