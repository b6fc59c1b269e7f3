import type { RunningVitals } from "../../admin/inspect/job-type-status.js";
import { type IncidentDetails, MAX_JOB_IDS, sampleRefs } from "../../alerts/message.js";
import { distinct } from "../../base/collections.js";
import { isoTime, listSome, share } from "../../base/phrases.js";
import type { JobPolicy } from "../../engine/job/job-policy.js";
import type { Progress } from "../../engine/job/job-view.js";
import type { Setback } from "./trouble.js";

/** What the rules about single attempts know when they write an alert. */
export interface SetbackFacts {
  /** Those that the alert is about, the longest running first. */
  setbacks: [Setback, ...Setback[]];
  /** Of the first. */
  lastCompletedStep: string | null;
  policies: ReadonlyMap<string, JobPolicy>;
  /** The job names that some live worker runs. */
  runners: ReadonlyMap<string, number>;
  running: readonly RunningVitals[];
  now: number;
}

type Wording = Pick<IncidentDetails, "summary" | "severity" | "topError" | "firstAction" | "systemAction">;

/** `wording.firstAction` gives way to the job's own, unless the alert is about several kinds of job. */
export function setbackDetails(
  { setbacks, lastCompletedStep, policies }: SetbackFacts,
  wording: Wording,
): IncidentDetails {
  const [first] = setbacks;
  const names = distinct(setbacks.map((setback) => setback.name));
  const contact = (field: "feature" | "owner") =>
    distinct(names.flatMap((name) => policies.get(name)?.[field] ?? [])).join(", ") || null;
  return {
    ...wording,
    jobNames: names,
    feature: contact("feature"),
    owner: contact("owner"),
    firstAction: (names.length === 1 && policies.get(first.name)?.firstAction) || wording.firstAction,
    deadLetters: jobIdsOf(setbacks.filter(({ job }) => job.state === "dead")).length,
    lastError: null,
    step: first.progress?.step ?? null,
    lastCompletedStep,
    jobIds: jobIdsOf(setbacks).slice(0, MAX_JOB_IDS),
    refs: sampleRefs(setbacks.map((setback) => setback.refs)),
    startedAt: isoTime(first.startedAt),
    lastHeartbeatAt: isoTime(first.movedAt),
    progress: first.progress,
  };
}

/** Keeps the step and refs of `before`, so that the last message also says what it was about. */
export function describeSetbacksOver(
  subject: string,
  before: IncidentDetails,
  setbacks: readonly Setback[],
): IncidentDetails {
  return {
    ...before,
    summary: `${subject}: resolved. ${describeFates(setbacks)}`,
    deadLetters: jobIdsOf(setbacks.filter(({ job }) => job.state === "dead")).length,
    firstAction: "Nothing to do.",
    systemAction: "Closed the incident.",
  };
}

/** ` at "Export to PDF" after 12,430 of 50,000`, or as much of it as is known. */
export function placeOf(progress: Progress | null): string {
  const step = progress?.step ? ` at "${progress.step}"` : "";
  return progress === null || progress.done === null ? step : `${step} after ${share(progress.done, progress.total)}`;
}

/** "Job 41 succeeded. Jobs 42, 43 are queued again." */
export function describeFates(setbacks: readonly Setback[]): string {
  const byJob = new Map(setbacks.map((setback) => [setback.id, fateOf(setback)]));
  const sentences = distinct([...byJob.values()]).map((fate) => {
    const ids = [...byJob.keys()].filter((id) => byJob.get(id) === fate);
    if (ids.length === 1) return `Job ${ids[0]} ${fate[0]}.`;
    return `Jobs ${listSome(ids)} ${fate[1]}.`;
  });
  return sentences.join(" ");
}

const fates = {
  moving: ["is moving again", "are moving again"],
  kept: ["keeps its place", "keep their places"],
  queued: ["is queued again", "are queued again"],
  running: ["is running again", "are running again"],
  succeeded: ["succeeded", "succeeded"],
  review: ["is held for review, as a dead letter", "are held for review, as dead letters"],
  dead: ["is a dead letter", "are dead letters"],
  dismissed: ["was dismissed", "were dismissed"],
  cancelled: ["was cancelled", "were cancelled"],
  pruned: ["has ended", "have ended"],
} as const;

function fateOf({ live, keptAt, job }: Setback): readonly [one: string, many: string] {
  if (live) return keptAt === null ? fates.moving : fates.kept;
  return job.state === "dead" && job.deadReason === "review" ? fates.review : fates[job.state ?? "pruned"];
}

export function jobIdsOf(setbacks: readonly Setback[]): string[] {
  return distinct(setbacks.map((setback) => setback.id));
}
