export interface Finding {
  /** Null when it is about no single job. */
  jobId: string | null;
  /** What is going on, in plain sentences. */
  facts: string[];
  /** What to do next, with the exact commands. Empty when there is nothing to do. */
  next: string[];
}

export const ruleNames = [
  "dead-letters",
  "stuck",
  "slow",
  "worker-lost",
  "no-worker",
  "missed-run",
  "monitor-down",
  "failure-rate",
  "backlog-age",
  "throughput-drop",
  "duration-drift",
  "queue-full",
  "batch-incomplete",
  "stray-error",
  "breaker-open",
  "database-pressure",
  "database-unreachable",
] as const;

/** The rule that opened an incident. The list may grow. */
export type RuleName = (typeof ruleNames)[number];

export const severities = ["warning", "error"] as const;

/** How grave an incident is. */
export type Severity = (typeof severities)[number];
