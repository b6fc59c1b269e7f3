import type { Rate } from "../../base/token-bucket.js";
import type { BreakerPolicy } from "../../features/breaker/options.js";
import type { RetryPolicy } from "./retry-policy.js";

export interface Timeouts {
  softMs: number | null;
  progressMs: number;
  hardMs: number;
}

export type OnStuck = "alert" | "retry" | "review";

/** A job's definition without its code. It is published, so that any process can rescue and explain the job. */
export interface JobPolicy {
  name: string;
  /** The names that it had before. Absent if there are none. */
  formerly?: string[];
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
  /** Whether it works out refs from its input. Format 1 did not publish this. */
  hasRefs?: boolean;
  feature: string | null;
  owner: string | null;
  firstAction: string | null;
}

/** Guards are what a definition applies to each job at enqueue: its `perKey` key, its refs and its secret fields. */
export function hasGuards(policy: JobPolicy): boolean {
  return addsGuards(policy, undefined);
}

/** Whether a definition has a guard that the one before it lacked. */
export function addsGuards(policy: JobPolicy, before: JobPolicy | undefined): boolean {
  return (
    (policy.perKey !== null && (before?.perKey ?? null) === null) ||
    (policy.hasRefs === true && !(before?.hasRefs ?? before?.inputNeedsCode)) ||
    policy.secrets.some((path) => !before?.secrets.includes(path))
  );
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
