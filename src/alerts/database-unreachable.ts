import { formatSpan } from "./incident-step.js";
import { formatMoment, type IncidentDetails, noDetails } from "./message.js";

export const OUTAGE = { id: "database", rule: "database-unreachable", subject: "database" } as const;

export interface OutageFacts {
  /** The host of the process that reports it. */
  host: string;
  since: number;
  error: string;
}

export function describeOutage({ host, since, error }: OutageFacts, now: number): IncidentDetails {
  return {
    ...noDetails,
    summary:
      `The job database cannot be used from ${host} since ${formatMoment(since, now)}. ` +
      "No job starts or finishes there, enqueues may fail, and other alerts cannot be raised.",
    severity: "error",
    topError: error,
    lastError: error,
    firstAction:
      "Check that the database is up, has disk space and free connections, and can be reached from that host. " +
      "To test it, run there: jobwarden status",
    systemAction: "Keeps trying to reach it. Stored jobs are kept, and work goes on by itself once it is back.",
  };
}

export function describeOutageOver(facts: OutageFacts, now: number): IncidentDetails {
  return {
    ...describeOutage(facts, now),
    summary: `The job database can be used from ${facts.host} again, after ${formatSpan(now - facts.since)}.`,
    firstAction: "Check whether your application lost an enqueue meanwhile. For the jobs, run: jobwarden status",
    systemAction: "Went back to work.",
  };
}
