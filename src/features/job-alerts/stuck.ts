import { BLOCKED_ADVICE, describeBlockedLoop } from "../../admin/inspect/explain-job.js";
import { formatMoment, type IncidentDetails } from "../../alerts/message.js";
import { formatDuration } from "../../base/duration.js";
import { counted, isoTime } from "../../base/phrases.js";
import { describeKeptPlace, keepsPlace } from "../../engine/run/overdue.js";
import type { Setback } from "./trouble.js";
import { describeFates, jobIdsOf, placeOf, type SetbackFacts, setbackDetails } from "./trouble-wording.js";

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
