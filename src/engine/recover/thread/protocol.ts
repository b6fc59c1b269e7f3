// What the main thread and the lease thread tell each other. All of it can be cloned.

export interface ThreadData {
  access: ThreadAccess | null;
  /** Counters that the main loop raises: one as it turns, one with each renewal of its own. */
  pulse: Int32Array;
  /** `HardDeadlines.shared`, with a type for each entry. */
  deadlines: BigInt64Array;
  types: { name: string; hardTimeout: string }[];
  /** `process.hrtime` in milliseconds, minus the main thread's `performance.now()`. */
  clockOffset: number;
  tickMs: number;
  renewAfterMs: number;
  reportAfterMs: number;
  /** Null if the process must never be ended. `anywayMs` holds when no job's deadline is known. */
  exit: { graceMs: number; anywayMs: number } | null;
}

export const PULSE = { turns: 0, renewals: 1 };

/** How a thread that has none of our modules reaches the database. */
export interface ThreadAccess {
  dialect: "postgres" | "sqlite";
  /**
   * The very file that the main thread loads: two SQLite builds in one process do not lock each other out. Or, where pg
   * is inside a bundle, the text of a CommonJS module.
   */
  driver: { path: string } | { text: string };
  options: Record<string, unknown>;
}

/** The lease to keep up. Null ends the thread. */
export interface ThreadLease {
  id: string;
  /** The last one gives the running jobs. */
  statements: { text: string; parameters: unknown[] }[];
}

export interface BlockedJob {
  id: string;
  name: string;
  step: string | null;
}

export type ThreadNews =
  /** Why the last renewal failed; null if it went through. */
  | { kind: "renewal"; fault: string | null }
  /** `since` is on the main thread's clock, and `running` is `jobs` in words. */
  | { kind: "blocked"; since: number; running: string; jobs: BlockedJob[] };
