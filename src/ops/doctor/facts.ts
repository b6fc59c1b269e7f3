import type { OldestSnapshot } from "../../admin/inspect/old-snapshot.js";
import { DAY } from "../../base/duration.js";
import type { SqliteFile } from "../../db/sqlite/file.js";
import type { Limit } from "../../engine/claim/limits/limits.js";
import type { WorkerRow } from "../../engine/recover/workers.js";
import type { Deployment, Setup } from "../export/setup.js";

export const OLD_DEAD_LETTER_MS = 30 * DAY;

export type DoctorCheck =
  | "database"
  | "schema"
  | "sqlite-file"
  | "old-snapshot"
  | "config"
  | "environment"
  | "services"
  | "waiting-jobs"
  | "suspended-jobs"
  | "env"
  | "channels"
  | "dead-man"
  | "owners"
  | "workers"
  | "lease-thread"
  | "secrets"
  | "queue-caps"
  | "dead-letters"
  | "retry-plan"
  | "connections"
  | "timeouts";

export interface DoctorFinding {
  check: DoctorCheck;
  /** An `error` should stop a deploy. A `warning` can let a failure go unseen or spread. `advice` never fails. */
  severity: "error" | "warning" | "advice";
  /** The names of the jobs, queues or workers that it is about. */
  subjects: string[];
  problem: string;
  fix: string;
}

export interface PostgresServer {
  /** The major version. */
  version: number;
  encoding: string;
  readOnly: boolean;
  /** Our role may create the tables. */
  mayCreate: boolean;
  /** What ordinary roles may open. */
  maxConnections: number;
  /** Open now, and not jobwarden's. */
  otherConnections: number;
  oldestSnapshot: OldestSnapshot | null;
}

export interface OldDeadLetters {
  name: string;
  count: number;
  oldestMs: number;
}

/** What the tables hold. */
export interface StoredFacts {
  processes: WorkerRow[];
  /** The jobs that some process has published, those that a worker or single runs serve, and those that wait or run. */
  published: string[];
  served: string[];
  unfinished: string[];
  /** Set when a set-up without a worker has no runs by the clock. */
  missingRuns: { cause: string; fix: string } | null;
  /** The overrides in force. */
  overrides: Limit[];
  unsealed: number;
  oldDeadLetters: OldDeadLetters[];
  /** Of recent successes, by job name. */
  durations: ReadonlyMap<string, number[]>;
}

export interface Facts {
  /** Whether `deployments` is this process's config, or what workers have published. */
  source: "config" | "database";
  deployments: Deployment[];
  /** The deployments as one. Null when there is none. */
  setup: Setup | null;
  /** Why a worker would refuse to start with this config. */
  configFaults: string[];
  /** Why the database could not be read. */
  fault: string | null;
  /** `found` is 0 with no tables. Null when the database could not be read. */
  schema: { found: number; needed: number } | null;
  server: PostgresServer | null;
  file: SqliteFile | null;
  inMemory: boolean;
  /** Set if this config has `idle` and no `wakeUrl`: how long a job from another process may wait. */
  unwokenMs: number | null;
  /** Null unless the tables are there and up to date. */
  stored: StoredFacts | null;
  plan: Record<"webConnections" | "workers" | "concurrency", number | null>;
}

/** `job "a"`, or `jobs "a", "b" and 3 more`. */
export function named(noun: string, names: readonly string[]): string {
  const shown = names.slice(0, 8).map((name) => `"${name}"`);
  const more = names.length > shown.length ? ` and ${names.length - shown.length} more` : "";
  return `${noun}${names.length === 1 ? "" : "s"} ${shown.join(", ")}${more}`;
}
