import type { Logger } from "../base/logger.js";
import type { Dialect, Sql } from "../db/sql.js";
import type { Work } from "../db/work.js";
import type { JobContext } from "./job/job.js";
import type { JobDefinition } from "./job/job-definition.js";
import type { JobPolicy } from "./job/job-policy.js";
import type { FinishedState } from "./job/job-view.js";
import type { BatchHistory, HandlerView, Requests } from "./run/link.js";
import type { JournalEntry } from "./run/steps/journal.js";
import type { Refund } from "./settle/ending.js";
import type { AttemptEnd, LockedAttempt } from "./settle/queries.js";
/**
 * Where a feature takes part in a job's life. The engine calls these and knows no feature by name: `app/features.ts`
 * lists them. A hook that returns `Work` runs inside the caller's transaction.
 */
export interface Hooks {
  /** A job type that every worker has without a config. */
  builtInJob?(name: string): JobDefinition | undefined;
  /** The feature's calls on `ctx`. They are made once for each attempt that uses one, and run in the handler's process. */
  contextCalls?(handler: HandlerView, history: BatchHistory): Partial<JobContext>;
  /** What those calls ask of the worker. */
  requests?: Requests;
  /** Attempts are about to end. The result refunds some of them, by job id. */
  onEnding?(ends: readonly AttemptEnd[], policyOf: PolicyOf): Work<Map<string, Refund>>;
  /** These attempts are about to leave their jobs as dead letters. */
  onDying?(jobs: readonly LockedAttempt[], policyOf: PolicyOf): Work<void>;
  /** These jobs have succeeded, among them any that `markAwaited` was called for. The result logs, after the commit. */
  onAwaitedSuccess?(ids: readonly string[], dialect: Dialect): Work<(logger: Logger) => void>;
  /** An attempt is about to read its journal. The hook may bring an entry of its own up to date. */
  onJournalRead?(entries: JournalEntry[]): Work<void>;
  /** Dead letters are about to be requeued, dismissed or marked done. */
  onDeadLettersLeave?(ids: readonly string[]): Work<void>;
  /** What was changed at most `withinMs` before an incident began, for its alert. */
  changeBefore?(time: number, withinMs: number): Work<{ at: number; description: string } | null>;
  /** A condition on a row `f` of `finished`, under which the job outlasts its retention. */
  keepsJob?: Sql;
  /** These jobs have just been pruned. */
  onPrune?(jobs: readonly PrunedJob[], state: FinishedState): Work<void>;
  /** Rows of the feature's own that are pruned. */
  sweeps?: readonly Sweep[];
}

export interface PrunedJob {
  id: string;
  batchId: string | null;
  batchItems: number | null;
}

export type PolicyOf = (name: string) => JobPolicy | undefined;

/** One kind of row that is deleted once it is old. */
export interface Sweep {
  /** A cheap condition that holds whenever there may be such a row. */
  due: Sql;
  /** Deletes up to `limit` rows, and returns how many. */
  run(limit: number): Work<number>;
}

export function builtInJob(hooks: readonly Hooks[], name: string): JobDefinition | undefined {
  return hooks.map((each) => each.builtInJob?.(name)).find((job) => job !== undefined);
}
