import type { AlertType, IncidentDetails, RuleName, Severity } from "./alert-message.js";
import type { AlertTimings } from "./alert-settings.js";
import { listSome } from "./phrases.js";

/** One rule's trouble with one subject, from its first failure until it clears. Times are ISO 8601. */
export interface IncidentView {
  id: string;
  rule: RuleName;
  /** What the rule is about: the name of a job or queue, or "workers" for `worker-lost`. */
  subject: string;
  state: "open" | "resolved";
  severity: Severity;
  summary: string;
  /** The failures since it began. */
  count: number;
  /** The first failure. */
  firstAt: string;
  /** The check that found it. */
  openedAt: string;
  /** When its first alert was handed to the channels; null until `groupWait` is over. */
  announcedAt: string | null;
  resolvedAt: string | null;
  feature: string | null;
  topError: string | null;
  owner: string | null;
  firstAction: string;
}

/** The failures of an incident so far. It only grows. */
export interface Tally {
  count: number;
  firstAt: number;
  lastAt: number;
  classes: string[];
}

export interface LastAlert {
  type: AlertType;
  at: number;
  count: number;
  classes: string[];
}

export interface Incident {
  id: string;
  rule: RuleName;
  subject: string;
  tally: Tally;
  /** When a check first saw something that people have not been told. */
  newsAt: number | null;
  lastAlert: LastAlert | null;
  /** Null only inside the transaction that opens the incident. */
  details: IncidentDetails | null;
}

export type IncidentStep =
  | { action: "none" }
  | { action: "wait"; newsAt: number; dueAt: number }
  | { action: "alert"; newsAt: number; type: Exclude<AlertType, "incident.resolved"> }
  | { action: "resolve"; announce: boolean };

const WORSENED_GAP_MS = 5 * 60_000;

export function addFailures(tally: Tally, failures: readonly { at: number; errorClass: string }[]): Tally {
  return {
    count: tally.count + failures.length,
    firstAt: failures.reduce((first, { at }) => Math.min(first, at), tally.firstAt),
    lastAt: failures.reduce((last, { at }) => Math.max(last, at), tally.lastAt),
    classes: [...new Set([...tally.classes, ...failures.map(({ errorClass }) => errorClass)])],
  };
}

/**
 * The one decision on whether people hear about an incident now, later or not at all. With `mustTell`, its news goes
 * out even if the trouble is over by then, and it resolves only afterwards.
 */
export function decideIncident(
  incident: Pick<Incident, "tally" | "newsAt" | "lastAlert"> & { mustTell?: boolean },
  cleared: boolean,
  { groupWaitMs, cooldownMs }: AlertTimings,
  now: number,
): IncidentStep {
  const { tally, lastAlert } = incident;
  const hasNews = incident.newsAt !== null || !lastAlert || hasWorsened(tally, lastAlert, cooldownMs);
  if (cleared && !(hasNews && incident.mustTell)) return { action: "resolve", announce: lastAlert !== null };
  if (!hasNews) return { action: "none" };

  // A time in the future means that the database's clock was set back, and waiting for it would hold the alert.
  const newsAt = Math.min(incident.newsAt ?? now, now);
  const throttled = lastAlert?.type === "incident.worsened" && lastAlert.at <= now;
  const allowedAt = throttled ? lastAlert.at + Math.min(WORSENED_GAP_MS, cooldownMs) : 0;
  const dueAt = Math.max(newsAt + groupWaitMs, allowedAt);
  if (now < dueAt) return { action: "wait", newsAt, dueAt };
  return { action: "alert", newsAt, type: lastAlert ? "incident.worsened" : "incident.opened" };
}

function hasWorsened(tally: Tally, lastAlert: LastAlert, cooldownMs: number): boolean {
  if (newClasses(tally, lastAlert).length > 0) return true;
  if (tally.count <= lastAlert.count) return false;
  return tally.count >= 2 * lastAlert.count || tally.lastAt >= lastAlert.at + cooldownMs;
}

/** The sentences that a `worsened` alert adds to the summary. */
export function describeWorsening(tally: Tally, lastAlert: LastAlert, label = "New kind of error"): string {
  const added = newClasses(tally, lastAlert);
  const more = `${(tally.count - lastAlert.count).toLocaleString("en")} more since the last alert.`;
  return added.length > 0 ? `${more} ${label}: ${listSome(added)}.` : more;
}

function newClasses(tally: Tally, lastAlert: LastAlert): string[] {
  return tally.classes.filter((errorClass) => !lastAlert.classes.includes(errorClass));
}
