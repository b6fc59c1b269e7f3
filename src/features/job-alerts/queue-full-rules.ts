import type { Incident } from "../../alerts/incident.js";
import { formatMoment, type IncidentDetails, noDetails } from "../../alerts/message.js";
import { counted } from "../../base/phrases.js";
import type { Overflow } from "../../engine/enqueue/backpressure/admission.js";

export interface OverflowTotal extends Overflow {
  firstAt: number;
  lastAt: number;
}

const consequences: Record<Overflow["fate"], string> = {
  refused: "Refused jobs were not stored; their producers got a QueueFullError.",
  dropped: "Dropped jobs are dead letters and can be requeued: jobwarden dead list",
  delayed: "Delayed jobs are stored, and run later.",
};

/** Sums what has the same queue, fate and cause. */
export function foldOverflows(overflows: readonly OverflowTotal[]): OverflowTotal[] {
  const totals = new Map<string, OverflowTotal>();
  for (const each of overflows) {
    const key = `${each.fate} ${each.cause} ${each.queue}`;
    const { jobs, firstAt, lastAt } = totals.get(key) ?? { ...each, jobs: 0 };
    totals.set(key, {
      ...each,
      jobs: jobs + each.jobs,
      firstAt: Math.min(firstAt, each.firstAt),
      lastAt: Math.max(lastAt, each.lastAt),
    });
  }
  return [...totals.values()];
}

export function describeFullQueue(
  { subject, tally }: Pick<Incident, "subject" | "tally">,
  totals: readonly OverflowTotal[],
  now: number,
): IncidentDetails {
  const fates = (["refused", "delayed", "dropped"] as const).flatMap((fate) => {
    const jobs = totals.reduce((sum, each) => (each.fate === fate ? sum + each.jobs : sum), 0);
    return jobs > 0 ? [{ fate, jobs }] : [];
  });
  const byDepth = totals.some((each) => each.cause === "maxDepth");
  const extent = fates.map(({ fate, jobs }) => `${counted(jobs, "job")} ${fate}`).join(", ");
  return {
    ...noDetails,
    summary: `Queue "${subject}" ${byDepth ? "is full" : "is at its enqueueRate"}: ${extent} since ${formatMoment(tally.firstAt, now)}.`,
    severity: fates.every(({ fate }) => fate === "delayed") ? "warning" : "error",
    firstAction: byDepth
      ? "If the queue is moving, add workers or raise maxDepth. To see whether it is paused or has no worker: jobwarden status"
      : "Find the producer that enqueues so fast. If its pace is right, raise the queue's enqueueRate or its burst.",
    systemAction: fates.map(({ fate }) => consequences[fate]).join(" "),
  };
}

export function describeRoomAgain({ subject, tally }: Incident, before: IncidentDetails): IncidentDetails {
  return {
    ...before,
    summary: `Queue "${subject}": resolved. It is within its limits again, after ${counted(tally.count, "job")} over them.`,
    firstAction: tally.classes.includes("refused")
      ? "Check that the producers have enqueued the refused jobs again."
      : "Nothing to do.",
    systemAction: "Closed the incident. Another job over a limit opens a new one.",
  };
}
