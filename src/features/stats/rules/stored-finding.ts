import type { Severity } from "../../../admin/inspect/finding.js";
import type { JobType } from "../../../admin/inspect/limit-holds.js";
import type { Incident, Tally } from "../../../alerts/incident.js";
import { type IncidentDetails, MAX_JOB_IDS, noDetails, ownership, sampleRefs } from "../../../alerts/message.js";
import type { MeasuredRule } from "../../../alerts/rule-options.js";
import { listSome } from "../../../base/phrases.js";
import { causeLabel } from "../../../engine/job/failure.js";
import type { JobError } from "../../../engine/job/job-error.js";
import type { JobPolicy } from "../../../engine/job/job-policy.js";
import type { Refs } from "../../../engine/job/new-job.js";
import { COUNT_LIMIT } from "../samples.js";

/** What a rule over statistics finds wrong with one subject, and why. Plain JSON. */
export interface StoredFinding {
  rule: MeasuredRule;
  subject: string;
  reason: string;
  severity: Severity;
  since: number;
  /** How many jobs or attempts it is about. */
  count: number;
  /** One that the incident has not had is news. */
  classes: string[];
  types: JobType[];
  /** Which jobs of those types the message names. */
  examples: "waiting" | "snoozing" | "failed" | "succeeded";
  firstAction: string;
  systemAction: string;
}

export interface Example {
  id: string;
  refs: Refs;
  error: JobError | null;
}

const endings: Record<MeasuredRule, (subject: string) => string> = {
  "no-worker": () => "Resolved: no due job is without a worker any more.",
  "failure-rate": (name) => `${name}: resolved. Its attempts no longer keep failing.`,
  "backlog-age": (queue) => `Queue "${queue}": resolved. Its jobs no longer wait longer than planned.`,
  "throughput-drop": (queue) => `Queue "${queue}": resolved. It is back at its pace, or has no backlog left.`,
  "duration-drift": (name) => `${name}: resolved. It no longer takes much longer than on the days before.`,
  "database-pressure": () => "Resolved: the database is no longer under pressure.",
};

/** Waiting jobs pile up by themselves, so once people have been told, only a tenfold count is news. */
export function addFinding(
  { tally, lastAlert }: Pick<Incident, "tally" | "lastAlert">,
  finding: StoredFinding,
  now: number,
): Tally {
  const grown = finding.count > tally.count && (!lastAlert || finding.count >= 10 * lastAlert.count);
  return {
    count: grown ? finding.count : tally.count,
    firstAt: Math.min(tally.firstAt, finding.since),
    lastAt: grown ? now : tally.lastAt,
    classes: [...new Set([...tally.classes, ...finding.classes])],
  };
}

export function typesOf(types: readonly JobType[]): JobType[] {
  return types.map(({ name, queue }) => ({ name, queue }));
}

/** "send-mail, send-text and 3 more". */
export function namesOf(types: readonly JobType[]): string {
  return listSome(types.map(({ name }) => name));
}

/** "1 job is", "12 jobs are". A deep backlog's count can be a little old, or not made yet. */
export function jobsAre(count: number): string {
  if (count === 1) return "1 job is";
  return `${count === COUNT_LIMIT ? "at least " : ""}${count.toLocaleString("en")} jobs are`;
}

export function percent(share: number): string {
  return share > 0 && share < 0.01 ? "under 1 %" : `${Math.round(share * 100)} %`;
}

/** `examples` come newest first where they have errors. */
export function describeFinding(
  finding: StoredFinding,
  examples: readonly Example[],
  policies: ReadonlyMap<string, JobPolicy>,
): IncidentDetails {
  const own = finding.types.flatMap(({ name }) => policies.get(name) ?? []);
  const errors = examples.flatMap(({ error }) => error ?? []);
  const top = mostFrequent(errors);
  return {
    ...noDetails,
    summary: finding.reason,
    severity: finding.severity,
    ...ownership(own),
    topError: errorLine(top),
    lastError: errorLine(errors[0]),
    step: top?.step ?? null,
    jobIds: [...new Set(examples.map(({ id }) => id))].slice(0, MAX_JOB_IDS),
    refs: sampleRefs(examples.map(({ refs }) => refs)),
    // A job's own advice is about its failures, and no help with a queue or a database.
    firstAction: (finding.rule === "failure-rate" && own[0]?.firstAction) || finding.firstAction,
    systemAction: finding.systemAction,
    jobNames: finding.types.map(({ name }) => name),
    queues: [...new Set(finding.types.map(({ queue }) => queue))],
  };
}

export function describeFindingOver(rule: MeasuredRule, subject: string, before: IncidentDetails): IncidentDetails {
  return {
    ...before,
    summary: endings[rule](subject),
    firstAction: "Nothing to do.",
    systemAction: "Closed the incident. If the trouble comes back, it opens a new one.",
  };
}

function mostFrequent(errors: readonly JobError[]): JobError | undefined {
  const labels = errors.map(causeLabel);
  const times = labels.map((label) => labels.filter((other) => other === label).length);
  return errors[times.indexOf(Math.max(...times))];
}

function errorLine(error: JobError | undefined): string | null {
  return error ? `${causeLabel(error)}: ${error.message}` : null;
}
