import type { BreakerPolicy } from "./breaker-options.js";
import type { RetryPolicy } from "./retry-policy.js";
import type { Rate } from "./token-bucket.js";

export interface Timeouts {
  softMs: number | null;
  progressMs: number;
  hardMs: number;
}

export type OnStuck = "alert" | "retry" | "review";

/** A job's definition without its code. It is published, so that any process can rescue and explain the job. */
export interface JobPolicy {
  name: string;
  version: number;
  queue: string;
  priority: number;
  retry: RetryPolicy;
  timeouts: Timeouts;
  onStuck: OnStuck;
  isolation: "process" | null;
  /** Only with isolation. */
  maxMemoryBytes: number | null;
  concurrency: number | null;
  /** The cap for each key. */
  perKey: number | null;
  rate: Rate | null;
  breaker: BreakerPolicy | null;
  secrets: string[];
  /** The names of the environment variables that the handler needs. */
  env: string[];
  /** A process without the code cannot validate input or work out refs and keys, so it must not enqueue this job. */
  inputNeedsCode: boolean;
  feature: string | null;
  owner: string | null;
  firstAction: string | null;
}

/** What jobwarden's own job types share. They have no limits, and `enqueue` cannot add a job of their names. */
export const ownJobDefaults = {
  isolation: null,
  maxMemoryBytes: null,
  concurrency: null,
  perKey: null,
  rate: null,
  breaker: null,
  env: [],
  inputNeedsCode: true,
} satisfies Partial<JobPolicy>;
