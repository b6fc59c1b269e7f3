import { scopeLabel, switchCommand } from "../../admin/inspect/explain-holds.js";
import type { Told } from "../../admin/inspect/finding.js";
import {
  formatMoment,
  type IncidentDetails,
  MAX_JOB_IDS,
  noDetails,
  remedyFor,
  sampleRefs,
} from "../../alerts/message.js";
import { formatDuration } from "../../base/duration.js";
import { command, counted, isoTime, moment, sentence } from "../../base/phrases.js";
import type { Cap, LimitRules, Scope } from "../../engine/claim/limits/limits.js";
import type { JobPolicy } from "../../engine/job/job-policy.js";
import type { Refs } from "../../engine/job/new-job.js";
import { type Cause, type Closing, type TrippedBreaker, topCause } from "./policy.js";

export interface HeldJobs {
  total: number;
  sample: { id: string; refs: Refs }[];
}

export function describeOpenBreaker(
  name: string,
  { phase, cap, outage, openedAt, probeEveryMs }: TrippedBreaker,
  { total, sample }: HeldJobs,
  policy: Pick<JobPolicy, "feature" | "owner" | "firstAction"> | undefined,
  now: number,
): IncidentDetails {
  const top = topCause(outage);
  const errorLine = ({ label, message }: Cause) => `${label}: ${message}`;
  const next =
    phase === "open"
      ? `One job tries every ${formatDuration(probeEveryMs)}; once it succeeds, the others follow step by step.`
      : `A job has succeeded again, so they are being released step by step, now ${cap} at a time.`;
  const holding = total > 0 ? `holds ${counted(total, "job")}` : "will hold the next jobs until one succeeds";
  return {
    ...noDetails,
    summary: `${name}: the breaker opened at ${formatMoment(openedAt, now)} and ${holding}. Top error: ${top.label}.`,
    severity: "error",
    feature: policy?.feature ?? null,
    topError: errorLine(top),
    lastError: errorLine(outage.causes.at(-1) ?? top),
    step: top.step,
    jobIds: sample.slice(0, MAX_JOB_IDS).map((job) => job.id),
    refs: sampleRefs(sample.map((job) => job.refs)),
    owner: policy?.owner ?? null,
    firstAction:
      policy?.firstAction ??
      `${remedyFor(top.class)}, the jobs go on by themselves. To release them all at once: ${command("resume", name)}`,
    systemAction: `Held the jobs, which spend neither attempts nor deadline meanwhile. ${next}`,
  };
}

const closings: Record<Closing, string> = {
  recovered: "Jobs succeed again, and the breaker has closed.",
  resumed: "The breaker was closed by hand.",
  withdrawn: "The job no longer has a breaker, so its jobs are released.",
};

/** Keeps the errors and refs of `before`, so that the last message also says what it was about. */
export function describeClosedBreaker(name: string, before: IncidentDetails, closing: Closing | null): IncidentDetails {
  return {
    ...before,
    summary: `${name}: resolved. ${closing ? closings[closing] : "The breaker closed, but has opened again since."}`,
    firstAction: "Nothing to do.",
    systemAction: "Closed the incident. Each time the breaker opens, it opens a new one.",
  };
}

/** For `status`, `why` and `limits`. */
export function explainBreaker(scope: Scope, { limit }: Cap, _rules: LimitRules, now: number): Told | null {
  if (limit?.source !== "breaker") return null;
  const opened = `The breaker of ${scopeLabel(scope)} opened at ${moment(isoTime(limit.since), now)}`;
  const state = `${opened}${limit.everyMs === null ? ", and is closing" : ""}.`;
  return {
    fact: limit.reason === null ? state : `${state} ${sentence(limit.reason)}`,
    next: `It closes by itself once jobs succeed. To close it now: ${switchCommand("resume", scope)}.`,
  };
}
