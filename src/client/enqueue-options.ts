import type { Duration } from "../core/duration.js";

/** Refs as they may be given. Numbers become text, and null or undefined leaves the ref out. */
export type GivenRefs = Record<string, string | number | bigint | null | undefined>;

export interface FollowUpOptions<Given = unknown> {
  /** Makes the job unique among the queued and running jobs of its name. A function gets each input. */
  key?: string | ((input: Given) => string | undefined);
  /** Keeps the key taken for this long after the job has succeeded. */
  keepKeyFor?: Duration;
  /** `"keep"` (default) leaves the job that holds the key as it is. With `"replace"` the newest input wins. */
  onDuplicate?: "keep" | "replace";
  delay?: Duration;
  runAt?: Date | string;
  /** Overrides the job's own. Higher runs first. */
  priority?: number;
  /** Added to the job's own refs. */
  refs?: GivenRefs;
}

export interface EnqueueOptions<Given = unknown> extends FollowUpOptions<Given> {
  /** A `pg` client inside the caller's transaction. The job exists only if that transaction commits. */
  tx?: unknown;
}
