import type { IncidentView } from "./incident.js";

/** How things stand, worked out when read. Times are ISO 8601 in UTC. */
export interface Status {
  /** True when there are no `problems`. */
  healthy: boolean;
  /** What needs attention, in plain sentences, each with what to do. */
  problems: string[];
  /** The database's time when this was read. */
  at: string;
  database: DatabaseStatus;
  /** Workers and watchdogs that have not stopped or been declared lost, newest first. */
  workers: WorkerStatus[];
  queues: QueueStatus[];
  jobTypes: JobTypeStatus[];
  openIncidents: IncidentView[];
  /** When a watchdog last looked at leases, timeouts and alert rules; null if none ever has. */
  lastCheckAt: string | null;
}

export interface DatabaseStatus {
  kind: "postgres" | "sqlite";
  /** Without credentials. */
  location: string;
}

export interface WorkerStatus {
  id: string;
  role: "worker" | "watchdog";
  /** False when its lease has run out. */
  live: boolean;
  host: string;
  pid: number;
  /** How many jobs it runs at once at most. */
  concurrency: number;
  running: number;
  startedAt: string;
  lastSeenAt: string;
  /** Set while the process lives and its event loop is blocked. */
  blockedSince: string | null;
}

export interface UnfinishedCounts {
  /** Every queued job, due or not. */
  waiting: number;
  /** The waiting jobs that could start now. */
  due: number;
  running: number;
  /** How long the oldest due job has been due; null when none is. */
  oldestDueAgeMs: number | null;
}

export interface QueueStatus extends UnfinishedCounts {
  name: string;
}

export interface JobTypeStatus extends UnfinishedCounts {
  name: string;
  /** Null when no definition and no unfinished job says. */
  queue: string | null;
  /** The live workers that run this job. */
  workers: number;
  /** The running jobs that are stuck. */
  stuck: number;
  deadLetters: number;
  /** When the latest attempt on record ended, or started if it is still running. */
  lastRunAt: string | null;
  lastSuccessAt: string | null;
  /** The latest sign of life from a handler: of a running job, or of the last one to succeed or die. */
  lastHeartbeatAt: string | null;
  lastTimeoutAt: string | null;
}
