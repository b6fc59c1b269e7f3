import type { Incident } from "../../alerts/incident.js";
import { type IncidentDetails, MAX_JOB_IDS, noDetails, sampleRefs } from "../../alerts/message.js";
import { counted } from "../../base/phrases.js";
import { causeLabel } from "../../engine/job/failure.js";
import type { JobError } from "../../engine/job/job-error.js";
import type { JobPolicy } from "../../engine/job/job-policy.js";
import type { Refs } from "../../engine/job/new-job.js";
import { ownership } from "../stats/rules/finding.js";

/** An error from work that a job had started and not waited for, which came after the attempt's end. */
export interface StrayError {
  jobId: string;
  name: string;
  refs: string | null;
  error: JobError;
}

/** `strays` has the latest first. */
export function describeStrayErrors(
  { subject, tally }: Pick<Incident, "subject" | "tally">,
  strays: readonly (Omit<StrayError, "refs"> & { refs: Refs })[],
  policy: JobPolicy | undefined,
): IncidentDetails {
  const latest = strays[0]?.error;
  const line = latest ? `${causeLabel(latest)}: ${latest.message}` : null;
  return {
    ...noDetails,
    ...ownership(policy ? [policy] : []),
    summary: `${subject}: work that the handler did not wait for has failed, after ${counted(tally.count, "job")} had ended.`,
    severity: "error",
    topError: line,
    lastError: line,
    step: latest?.step ?? null,
    jobIds: strays.slice(0, MAX_JOB_IDS).map(({ jobId }) => jobId),
    refs: sampleRefs(strays.map(({ refs }) => refs)),
    firstAction:
      "Add the missing await to the handler; forEach(async …) is the usual cause. Then make up for what these jobs left undone.",
    systemAction: "Nothing was retried, since the jobs were already on record as done.",
  };
}

export function describeNoFurtherStray(subject: string, before: IncidentDetails): IncidentDetails {
  return {
    ...before,
    summary: `${subject}: resolved. No further job has left failing work behind.`,
    firstAction: "Check that the handler now waits for its work, and that what failed has been made up for.",
    systemAction: "Closed the incident. Another such error opens a new one.",
  };
}
