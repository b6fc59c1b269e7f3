import { labelOf, PARENT_FATE } from "../../admin/inspect/explain/waits.js";
import type { Relative } from "../../admin/inspect/family.js";
import { deadLetterAdvice } from "../../admin/inspect/remedies.js";
import type { Incident } from "../../alerts/incidents/incident.js";
import { type Fates, type IncidentJobs, sumUp } from "../../alerts/incidents/incident-jobs.js";
import { noneLeft } from "../../alerts/incidents/present.js";
import { formatMoment, type IncidentDetails, MAX_JOB_IDS, sampleRefs } from "../../alerts/message.js";
import { command, counted, listSome } from "../../base/phrases.js";
import type { JobError } from "../../engine/job/job-error.js";
import type { JobPolicy } from "../../engine/job/job-policy.js";
import type { DeadReason } from "../../engine/job/job-view.js";
import type { Refs } from "../../engine/job/new-job.js";
import { ON_DEAD_CAUTION } from "../../engine/settle/on-dead.js";
import { describeReview, type Review } from "../../engine/settle/review.js";

export interface DeadLetterExample {
  id: string;
  /** Such as "auth (HTTP 401)". */
  cause: string | null;
  deadReason: DeadReason;
  error: Pick<JobError, "class" | "type" | "message" | "step"> | null;
  lastCompletedStep: string | null;
}

/** The dead letters that an incident has now. */
export interface DeadLetterFacts {
  left: number;
  /** One with the most frequent cause. */
  top: DeadLetterExample;
  last: DeadLetterExample;
  sample: { id: string; refs: Refs }[];
  /** One of them that waits for a person's answer. */
  review?: Review & { id: string };
  /** For how many of them an `onDead` was enqueued, and for how many it waits for a dismissal. */
  onDead?: { enqueued: number; held: number };
  /** The jobs that have called some of the sample, and wait for them. */
  parents?: readonly Relative[];
  /** What they mean for a batch's follow-up. */
  followUpNote?: string | null;
}

type Subject = Pick<Incident, "id" | "subject" | "tally">;
type Contacts = Pick<JobPolicy, "feature" | "owner" | "firstAction">;

const givenUpBecause: Record<DeadReason, string> = {
  permanent: "Did not retry, because a retry cannot fix this error.",
  exhausted: "Stopped after the last allowed attempt.",
  deadline: "Stopped because no further attempt fitted the retry deadline.",
  review: "Stopped for review, because running the job again may repeat something that it has already done.",
  dropped: "Dropped the job before it ran.",
  invalid: "Did not run the job, because it was enqueued from SQL and did not pass the checks of an enqueue.",
  expired: "Did not run the job, because it had not started within its expireAfter.",
  "wait-timeout": "Stopped waiting for the event at the timeout.",
};

export function describeDeadLetters(
  incident: Subject,
  { left, top, last, sample, review, onDead, followUpNote, parents = [] }: DeadLetterFacts,
  policy: Contacts | undefined,
): IncidentDetails {
  const { count, firstAt } = incident.tally;
  const since = `since ${formatMoment(firstAt)}`;
  const letters = counted(left, "dead letter");
  const extent = left === count ? `${letters} ${since}` : `${letters} left of ${counted(count, "failure")} ${since}`;
  const { enqueued = 0, held = 0 } = onDead ?? {};
  const notes = [
    parents.length > 0 &&
      `This holds up the ${parents.length > 1 ? "parents" : "parent"} ${listSome(parents.map(labelOf))}. ${PARENT_FATE}`,
    followUpNote,
    enqueued > 0 && `onDead has run, or is about to, for ${counted(enqueued, "job")}. ${ON_DEAD_CAUTION}`,
    review && describeReview(review.id, review),
    held > 0 && "A job that is held for review runs its onDead only if it is dismissed.",
  ];
  const kept = `The dead letters are kept; to see them: jobwarden dead list --incident ${incident.id}`;
  return {
    summary: `${incident.subject}: ${extent}. Top error: ${causeOf(top)}.`,
    severity: "error",
    feature: policy?.feature ?? null,
    deadLetters: left,
    topError: errorLine(top),
    lastError: errorLine(last),
    step: top.error?.step ?? null,
    lastCompletedStep: top.lastCompletedStep,
    jobIds: sample.slice(0, MAX_JOB_IDS).map((letter) => letter.id),
    refs: sampleRefs(sample.map((letter) => letter.refs)),
    owner: policy?.owner ?? null,
    firstAction: policy?.firstAction ?? defaultAction(incident.id, top, enqueued > 0),
    systemAction: [givenUpBecause[top.deadReason], ...notes, kept].filter(Boolean).join(" "),
  };
}

/** `present` is about the dead letters that are left, if any is. The `uncounted` have died since the last check. */
export function describePresent(
  incident: Subject & { details: IncidentDetails },
  present: IncidentDetails | null,
  fates: Fates,
  uncounted: number,
): IncidentDetails {
  const details = { ...(present ?? describeEmptied(incident, fates, uncounted)), jobs: sumUpLetters(incident, fates) };
  if (uncounted === 0) return details;
  const note = `Not counted yet: ${counted(uncounted, "new dead letter")} since the last check.`;
  return { ...details, summary: `${details.summary} ${note}` };
}

function describeEmptied(
  { subject, details }: Subject & { details: IncidentDetails },
  { requeued = 0 }: Fates,
  uncounted: number,
): IncidentDetails {
  const emptied = noneLeft(subject, details);
  const unfinished = requeued > 0 ? ` It waits for ${counted(requeued, "requeued job")} to finish.` : "";
  const waiting = requeued > 0 ? "Nothing to do yet. The incident closes once the requeued jobs have finished." : null;
  const further = uncounted > 0 ? `See the new dead letters: ${command("dead", "list", "--name", subject)}` : null;
  return {
    ...emptied,
    summary: `${subject}: none of this incident's dead letters is left.${unfinished}`,
    firstAction: further ?? waiting ?? emptied.firstAction,
  };
}

/** The tally counts a job that died again twice, and a pruned one has left no row. */
function sumUpLetters({ tally }: Subject, fates: Fates): IncidentJobs {
  const known = Object.values(fates).reduce((sum, jobs) => sum + jobs, 0);
  return sumUp("failed", { ...fates, unknown: Math.max(0, tally.count - known) });
}

/** The name that an incident's job type has now, and how many dead letters it has under it. */
export interface Renamed {
  name: string;
  letters: number;
}

/** Keeps the errors and refs of `before`, so that the last message also says what it was about. */
export function describeRecovery(
  incident: Subject,
  before: IncidentDetails,
  fates: Fates,
  renamed?: Renamed,
): IncidentDetails {
  const ended = { ...before, deadLetters: 0, jobs: sumUpLetters(incident, fates) };
  if (renamed && renamed.letters > 0) {
    const { name, letters } = renamed;
    return {
      ...ended,
      summary: `${incident.subject}: not over. The job is now named ${name}, and has ${counted(letters, "dead letter")}.`,
      firstAction: `See the dead letters: ${command("dead", "list", "--name", name)}`,
      systemAction: `Closed this incident, because it goes on in one for ${name}.`,
    };
  }
  const ends = (["succeeded", "dismissed", "cancelled"] as const).flatMap((state) => {
    const count = fates[state];
    return count ? `${count.toLocaleString("en")} ${state}` : [];
  });
  const outcome = ends.length > 0 ? `: ${ends.join(", ")}` : "";
  return {
    ...ended,
    summary: `${incident.subject}: resolved. No dead letters are left${outcome}.`,
    firstAction: "Nothing to do.",
    systemAction: "Closed the incident. Another dead letter opens a new one.",
  };
}

function defaultAction(incidentId: string, top: DeadLetterExample, onDeadRan: boolean): string {
  if (top.deadReason === "review") {
    return `Check whether the work took effect before you run it again. Start with: jobwarden why ${top.id}`;
  }
  return deadLetterAdvice({ ...top, onDeadRan }, `jobwarden dead requeue --incident ${incidentId} --reason "…"`);
}

function causeOf(letter: DeadLetterExample): string {
  return letter.cause ?? letter.deadReason;
}

function errorLine(letter: DeadLetterExample): string {
  return letter.error ? `${causeOf(letter)}: ${letter.error.message}` : causeOf(letter);
}
