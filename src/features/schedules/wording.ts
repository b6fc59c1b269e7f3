import type { Tally } from "../../alerts/incident.js";
import { formatMoment, type IncidentDetails, noDetails, sampleRefs } from "../../alerts/message.js";
import { describeCadence } from "../../base/cadence.js";
import { command, counted, listSome } from "../../base/phrases.js";
import type { JobPolicy } from "../../engine/job/job-policy.js";
import type { Refs } from "../../engine/job/new-job.js";
import type { CatchUp, SchedulePolicy } from "./schedule.js";
import type { TickCause } from "./tick.js";
import { causePhrases } from "./tick.js";

/** A schedule's latest miss. */
export interface Miss {
  schedule: string;
  job: string;
  tickAt: number;
  cause: TickCause;
  jobId: string | null;
  /** How many missed ticks no incident has counted, and the time of the first. */
  fresh: number;
  freshAt: number;
  /** Of the incident that counted its last ones. */
  subject: string | null;
}

export interface MissedSchedule extends Omit<Miss, "fresh" | "freshAt" | "subject"> {
  state: "missing" | "recovered" | "paused" | "retired" | "removed";
  /** Null once it is removed. */
  policy: SchedulePolicy | null;
  refs: Refs;
  lastSuccessAt: number | null;
}

/** More schedules of one job than this share an incident. */
const MOST_APART = 3;

function sharedSubject(job: string): string {
  return `schedules of ${job}`;
}

/** Sorts fresh misses by the subject of their incident. `open` has the job of each open incident, by subject. */
export function groupMisses(misses: readonly Miss[], open: ReadonlyMap<string, string>): Map<string, Miss[]> {
  const placed = ({ subject }: Miss) => (subject !== null && open.has(subject) ? subject : null);
  const perJob = new Map<string, number>();
  for (const job of [...open.values(), ...misses.flatMap((miss) => (placed(miss) ? [] : [miss.job]))]) {
    perJob.set(job, (perJob.get(job) ?? 0) + 1);
  }
  const groups = new Map<string, Miss[]>();
  for (const miss of misses) {
    const shared = sharedSubject(miss.job);
    const many = open.has(shared) || (perJob.get(miss.job) ?? 0) > MOST_APART;
    const subject = placed(miss) ?? (many ? shared : miss.schedule);
    groups.set(subject, [...(groups.get(subject) ?? []), miss]);
  }
  return groups;
}

export function addMisses(tally: Tally, misses: readonly Miss[], now: number): Tally {
  return {
    count: misses.reduce((count, miss) => count + miss.fresh, tally.count),
    firstAt: Math.min(tally.firstAt, ...misses.map((miss) => miss.freshAt)),
    lastAt: now,
    classes: [...new Set([...tally.classes, ...misses.map((miss) => miss.cause)])],
  };
}

const catchUpActions: Record<CatchUp, string> = {
  none: "Runs that could not start in time are not made up for.",
  latest: "Of the runs that could not start in time, only the latest is made up for.",
  all: "Runs that could not start in time are made up for, the latest 100 at most.",
};

/** `sample` starts with the schedule that matters most. */
export function describeMissedRuns(
  { total, sample }: { total: number; sample: readonly [MissedSchedule, ...MissedSchedule[]] },
  tally: Tally,
  job: Pick<JobPolicy, "feature" | "owner" | "firstAction"> | undefined,
  now: number,
): IncidentDetails {
  const [top] = sample;
  const runs = `${counted(tally.count, "run")} ${tally.count === 1 ? "due at" : "since"} ${formatMoment(tally.firstAt, now)}`;
  const cause = causePhrases[top.cause];
  const others = tally.classes.filter((each) => each !== top.cause).map((each) => causePhrases[each as TickCause]);
  const causes = `Cause: ${cause}.${others.length > 0 ? ` Also: ${others.join("; ")}.` : ""}`;
  const success =
    top.lastSuccessAt === null ? "It has never succeeded." : `Last success: ${formatMoment(top.lastSuccessAt, now)}.`;
  const outlook = top.state === "missing" ? "The next success resolves this." : "It is over, so this resolves next.";
  const stopped = top.state === "paused" || top.state === "retired";
  const catchUp = stopped ? "none" : (top.policy?.catchUp ?? "none");
  const cadence = top.policy ? ` (${describeCadence(top.policy.cadence)})` : "";
  const names = listSome(sample.slice(0, 3).map((each) => each.schedule));
  return {
    ...noDetails,
    summary:
      total === 1
        ? `${top.schedule}${cadence}: missed ${runs}. ${causes} ${success}`
        : `${top.job}: ${counted(total, "schedule")}, such as ${names}, missed ${runs}. ${causes}`,
    severity: "error",
    jobNames: [top.job],
    feature: job?.feature ?? null,
    topError: `${top.cause}: ${cause}`,
    lastError: `${top.cause}: ${cause}`,
    jobIds: sample.flatMap((each) => each.jobId ?? []),
    refs: sampleRefs(sample.map((each) => each.refs)),
    owner: job?.owner ?? null,
    firstAction: job?.firstAction ?? remedyFor(top),
    systemAction: `Recorded the misses. ${catchUpActions[catchUp]} ${outlook}`,
  };
}

function remedyFor({ schedule, job, cause }: MissedSchedule): string {
  const why = command("why", schedule);
  switch (cause) {
    case "nothing-running":
      return `Find out why every process or the database was down. To see what ran since: ${why}`;
    case "no-worker":
      return `Start a worker that has a handler for "${job}": ${command("work")}`;
    case "overlap":
      return `If the previous run hangs, restart it. If it needs that long, raise the schedule's grace. To find it: ${why}`;
    default:
      return `See what holds the job, and how to free it: ${why}`;
  }
}

const endings: Record<Exclude<MissedSchedule["state"], "retired">, string> = {
  recovered: "A run has succeeded.",
  paused: "The schedule was paused.",
  removed: "The schedule was removed.",
  missing: "The missed runs have not been made up for.",
};

/** Keeps the causes and refs of `before`, so that the last message also says what it was about. */
export function describeRecovery(
  subject: string,
  before: IncidentDetails,
  schedules: readonly MissedSchedule[],
): IncidentDetails {
  const [top] = schedules;
  if (top?.state === "retired") {
    return {
      ...before,
      summary: `${subject}: closed without a success. The schedule "${top.schedule}" left the config and was retired, so it no longer runs.`,
      firstAction: "If it should still run, start a worker that has it in its config.",
      systemAction: "Closed the incident. No more misses of this schedule are reported.",
    };
  }
  const many = schedules.length > 1 && top?.state !== "missing";
  const how = many || !top ? "Each schedule has succeeded since, or was paused or removed." : endings[top.state];
  return {
    ...before,
    summary: `${subject}: resolved. ${how}`,
    firstAction: "Nothing to do.",
    systemAction: "Closed the incident. The next missed run opens a new one.",
  };
}
