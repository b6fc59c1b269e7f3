import { BLOCKED_ADVICE, describeBlockedLoop } from "../../admin/inspect/explain-job.js";
import type { RunningVitals } from "../../admin/inspect/job-type-status.js";
import { formatMoment, type IncidentDetails, MAX_JOB_IDS, sampleRefs } from "../../alerts/message.js";
import { distinct } from "../../base/collections.js";
import { formatDuration } from "../../base/duration.js";
import { counted, isoTime, listSome, share } from "../../base/phrases.js";
import { isDrill } from "../../engine/job/internal-names.js";
import type { JobPolicy } from "../../engine/job/job-policy.js";
import type { Progress } from "../../engine/job/job-view.js";
import { describeKeptPlace, keepsPlace } from "../../engine/run/overdue.js";
import { onsetOf, type Setback } from "../../engine/settle/trouble.js";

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

/** Those that are still stuck, and those that jobwarden has stopped for it. A silent worker's jobs are `worker-lost`. */
export function isWorthTelling({ stopped, settled, live, lease }: Setback): boolean {
  return stopped || (!settled && (live === null || lease?.holds === true));
}

export function describeStuck(facts: SetbackFacts): IncidentDetails {
  const { setbacks, now } = facts;
  const [first] = setbacks;
  const { id, name, live, keptAt } = first;
  const jobs = jobIdsOf(setbacks).length;
  const extent = jobs === 1 ? `job ${id}` : `${counted(jobs, "job")} got stuck. Job ${id}`;
  const blocked = describeBlocked(facts);
  const ended = setbacks.filter((setback) => !setback.live);
  const actions = [
    live && (keptAt === null ? describeLeftRunning(facts, first.startedAt + live.hardMs) : describeKeptPlace(id)),
    ended.length > 0 && `Stopped ${counted(ended.length, "stuck attempt")} for a retry. ${describeFates(ended)}`,
  ];
  return setbackDetails(facts, {
    summary:
      `${name}: ${extent} ${live ? "is" : "was"} stuck${placeOf(first.progress)}. It started at ` +
      `${formatMoment(first.startedAt, now)} and last moved at ${formatMoment(first.movedAt, now)}.${blocked}`,
    severity: live ? "error" : "warning",
    topError:
      keptAt === null
        ? `No progress for ${formatDuration(first.progressMs)}.`
        : "Timed out, and did not stop when told to.",
    firstAction: blocked
      ? BLOCKED_ADVICE
      : `Check what the job waits for, such as a call without a timeout. Start with: jobwarden why ${id}`,
    systemAction: actions.filter(Boolean).reverse().join(" "),
  });
}

function describeLeftRunning({ setbacks: [{ id, name }], policies, now }: SetbackFacts, abortsAt: number): string {
  const place = keepsPlace(policies.get(name))
    ? "Even then it keeps its place under the job's concurrency or perKey until its handler returns. "
    : "";
  return (
    `Left job ${id} running; its hard timeout aborts it at ${formatMoment(abortsAt, now)}. ${place}` +
    `To stop this attempt and resume: jobwarden jobs restart ${id}`
  );
}

function describeBlocked({ setbacks, running, now }: SetbackFacts): string {
  const { worker, lease } = setbacks.find(({ lease }) => lease?.holds && lease.blockedSince !== null) ?? {};
  if (!worker || !lease?.blockedSince) return "";
  // An attempt that a watchdog has taken away is no longer listed as running, and may still be what blocks the loop.
  const taken = setbacks.filter(({ live }) => !live).map((each) => ({ ...each, step: each.progress?.step ?? null }));
  return ` ${describeBlockedLoop(worker, isoTime(lease.blockedSince), [...taken, ...running], now)}`;
}

export function describeSlow(facts: SetbackFacts): IncidentDetails {
  const { setbacks, now } = facts;
  const { id, name, startedAt, softMs, progress, live } = setbacks[0];
  const jobs = jobIdsOf(setbacks).length;
  const extent = jobs === 1 ? `job ${id} is slow. It` : `${counted(jobs, "job")} are slow. Job ${id}`;
  const limit = formatDuration(softMs ?? 0);
  return setbackDetails(facts, {
    summary:
      `${name}: ${extent} started at ${formatMoment(startedAt, now)} and passed its soft timeout of ${limit}` +
      `${placeOf(progress)}.`,
    severity: "warning",
    topError: `Running for more than ${limit}.`,
    firstAction: `Check whether it will finish in time: jobwarden why ${id}`,
    systemAction: `Left job ${id} running; its hard timeout aborts it at ${formatMoment(startedAt + (live?.hardMs ?? 0), now)}.`,
  });
}

export function describeLostWorkers(facts: SetbackFacts): IncidentDetails {
  const { setbacks, runners, now } = facts;
  const [first] = setbacks;
  const workers = distinct(setbacks.map((setback) => setback.worker));
  const who = workers.length === 1 ? `Worker ${first.worker} was` : `${counted(workers.length, "worker")} were`;
  const silentSince = setbacks.reduce((since, setback) => Math.min(since, onsetOf("worker-lost", setback)), now);
  const place = placeOf(first.progress);
  const waiting = distinct(setbacks.filter(({ job }) => job.state === "queued").map((setback) => setback.name));
  const unserved = waiting.filter((name) => !runners.has(name) && !isDrill(name));
  return setbackDetails(facts, {
    summary:
      `${who} lost at ${formatMoment(silentSince, now)} while running ${counted(jobIdsOf(setbacks).length, "job")}: ` +
      `${listSome(distinct(setbacks.map((setback) => setback.name)))}.${place && ` Job ${first.id} was${place}.`}`,
    severity: "error",
    topError: `${listSome(workers)} crashed, froze or lost the database.`,
    firstAction:
      "Look in the worker's log and on its host for the cause, such as a lack of memory or a kill during a deploy. " +
      `For the jobs, start with: jobwarden why ${first.id}`,
    systemAction:
      `Took the jobs back. ${describeFates(setbacks)}` +
      (unserved.length > 0 ? ` No live worker runs ${listSome(unserved)}; start one: jobwarden work` : ""),
  });
}
