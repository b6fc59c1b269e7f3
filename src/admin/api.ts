import type { GivenRefs } from "../client/enqueue-options.js";
import type { Duration } from "../core/duration.js";
import type { Finding } from "../core/explain-job.js";
import type { ErrorClass } from "../core/job-error.js";
import type { AuditEntry, JobState, JobView } from "../core/job-view.js";
import type { Refs } from "../core/new-job.js";
import type { LimitDetails, LimitStatus, Status } from "../core/status-view.js";
import type { MigrateResult } from "../store/store.js";

/**
 * What people ask and do. Results are plain JSON, with secrets masked, ids as strings and times in ISO 8601.
 * A wrong option throws `UsageError` before anything is written.
 */
export interface Admin {
  /** The config's `environment`, or its default. */
  readonly environment: string;
  /** Null when there is no such job. A job shows its latest 100 attempts, 100 audit entries and 1,000 steps. */
  getJob(id: string): Promise<JobView | null>;
  /** Finds jobs and steers them. */
  jobs: {
    /** The latest to be enqueued comes first. */
    list(options?: ListJobsOptions): Promise<JobView[]>;
    /** Cancels a queued or running job. A running one's signal is aborted, and its later writes change nothing. */
    cancel(id: string, options?: Attribution): Promise<CancelResult>;
    cancel(options: CancelOptions): Promise<CancelResult>;
    /**
     * Makes a job due now, to resume at its first unfinished step. A running attempt is fenced off, a waiting job stops
     * waiting, and a dead letter is requeued.
     */
    restart(id: string, options?: RestartOptions): Promise<RestartResult>;
    /**
     * Removes one customer's data from jobs, steps, incidents and alerts, for good. Their unfinished jobs are cancelled
     * and their dead letters dismissed.
     */
    erase(options: EraseOptions): Promise<EraseResult>;
  };
  /** Dead letters: jobs that have failed for good, and wait for a person. */
  dead: {
    /** The latest to die comes first. With no selection, all dead letters. */
    list(options?: ListDeadOptions): Promise<JobView[]>;
    /** Dead letters by job name and cause, the largest group first. With no selection, all of them. */
    groups(selection?: DeadLetterSelection): Promise<DeadLetterGroup[]>;
    /** Makes dead letters due now. Each keeps its id, idempotency key and finished steps; its attempts start again. */
    requeue(options: RequeueOptions): Promise<RequeueResult>;
    /** Closes dead letters for good and erases their secrets. `reason` becomes their note. A review's `onDead` runs now. */
    dismiss(options: DismissOptions): Promise<JobChangeResult>;
  };
  /** Starts no more of the target's jobs, in every worker, until resumed. Running jobs go on, and new ones wait. */
  pause(target: SwitchTarget, options?: PauseOptions): Promise<SwitchResult>;
  /** Lifts the target's own pause, and no wider or narrower one. For a job type it also closes the breaker. */
  resume(target: SwitchTarget, options?: Attribution): Promise<SwitchResult>;
  /** Sets how many of the target's jobs run at once, in place of the configured cap, until `limits.reset`. */
  limit(target: SwitchTarget, cap: number, options?: Attribution): Promise<SwitchResult>;
  /** The pauses, caps and rates in force. */
  limits: {
    /** The scope `all`, then each queue, then each job type. */
    list(): Promise<LimitDetails[]>;
    /** Goes back to the configured cap. A pause stays. */
    reset(target: SwitchTarget, options?: Attribution): Promise<SwitchResult>;
  };
  /** Who changed what, newest first. */
  audit(options?: ListPage): Promise<AuditRecord[]>;
  /** Whether anything needs attention. It is true with every worker down. */
  status(): Promise<Status>;
  /** The status, for a page that shows each open incident by itself. */
  attention(): Promise<AttentionReport>;
  /** Whether a watchdog has made a check lately, and the alert rules can be checked. It is cheap enough for a health probe. */
  isWatched(): Promise<boolean>;
  /** Why something is not done, and what to do next. `target` is a job's id, a name, or a ref as `KEY=VALUE`. */
  why(target: string): Promise<Explanation>;
  /** Brings the tables up to date. Any other call does so too on first use. */
  migrate(): Promise<MigrateResult>;
}

/** What `attention` gives: the status, with the problems that have no incident set apart. */
export interface AttentionReport {
  status: Status;
  /** Whether a watchdog has made a check lately. If not, a healthy status proves little. */
  watched: boolean;
  /** The status's problems that no open incident is about. */
  problems: string[];
}

export interface ListLimit {
  /** Default 100, at most 100,000. */
  limit?: number;
}

export interface ListPage extends ListLimit {
  /** The last id of the page before. */
  after?: string;
}

/** The options of `dead.list`. */
export interface ListDeadOptions extends DeadLetterSelection, ListLimit {
  /** The last job of the page before. */
  after?: Pick<JobView, "id" | "endedAt">;
}

/** The options of `jobs.list`. A job must match all that are given. */
export interface ListJobsOptions extends ListPage {
  /** Only jobs of this type. */
  name?: string;
  /** Only jobs in this state. */
  state?: JobState;
  /** Jobs that have all of these refs. */
  refs?: GivenRefs;
}

/** Who makes a change and why, for the audit log. */
export interface Attribution {
  /** Default: the login name. */
  by?: string;
  /** Scrubbed of secrets before it is stored. */
  reason?: string;
}

/** A bare name is a queue or a job type, and is refused if it is both. */
export type SwitchTarget =
  | string
  | {
      /** The name of a queue. */
      queue: string;
    }
  | {
      /** The name of a job type. */
      job: string;
    }
  | {
      /** Every queue and job type together. */
      all: true;
    };

/** The options of `pause`. */
export interface PauseOptions extends Attribution {
  /** It lapses by itself after this long, at least 1 s. Default: never. A longer pause that is in force holds. */
  for?: Duration;
}

/** What `pause`, `resume`, `limit` or `limits.reset` did. */
export interface SwitchResult {
  /** False when there was nothing to lift. Nothing is audited then. */
  changed: boolean;
  /** What was done and what still holds the jobs, in plain sentences. */
  facts: string[];
  /** The commands that lift what is in force. */
  next: string[];
  /** The target's own limits afterwards. */
  limits: LimitStatus;
}

/**
 * Give `ids`, or `name` with `key`, or `refs`. A job must match all that are given. Without `ids`, dead letters that
 * match are dismissed too. `refs` also ends the batches that have them.
 */
export interface CancelOptions extends Attribution {
  /** The jobs with these ids. */
  ids?: readonly string[];
  /** The name of the job type. */
  name?: string;
  /** The unique key given at enqueue. */
  key?: string;
  /** The jobs that have all of these refs. */
  refs?: GivenRefs;
}

/** The options of `jobs.erase`. */
export interface EraseOptions extends Attribution {
  /** The jobs that have all of these refs. */
  refs: GivenRefs;
  /** Reports what would happen, and changes nothing. */
  dryRun?: boolean;
}

/** What `jobs.erase` did, or in a dry run would do. */
export interface EraseResult {
  /** The jobs that were erased, or in a dry run would be. */
  ids: string[];
  /** Those of them that had not ended. */
  cancelled: string[];
  /** The incidents whose details or alerts concerned the customer. */
  incidentIds: string[];
  /** How many batches had the refs. */
  batches: number;
  /** What is left for a person to do or check. */
  warnings: string[];
  dryRun: boolean;
}

/**
 * Where a job starts again, instead of at its first unfinished step. Either one forgets the checkpoint too. Finished
 * `atMostOnce` and `onceKey` steps stay done, and the same follow-up is not enqueued twice.
 */
export interface RewindOptions {
  /** Runs the finished steps again. */
  fromStart?: boolean;
  /** Runs this step again, and those that started after it. */
  fromStep?: string;
}

/** The options of `jobs.restart`. */
export interface RestartOptions extends RewindOptions, Attribution {
  /** Answers a review: the step in doubt took effect, so go on after it. With no such step, the job is closed as succeeded. */
  markDone?: boolean;
  /** With `markDone`: what the step returned, for a handler that reads it. It can also be given later, to a step that lacks one. */
  result?: unknown;
  /** The step that gets `result`, if several lack one. */
  step?: string;
  /**
   * Answers a review: what was in doubt had no effect, so run it. With no review open, it runs a superseded dead letter,
   * or lets the step named by `fromStep` run a second time.
   */
  runAgain?: boolean;
}

/** What `jobs.restart` did. */
export interface RestartResult {
  id: string;
  /** The job is due now. */
  restarted: boolean;
  /**
   * Why it is not, or null if `markDone` has closed it. A running job that is inside an `atMostOnce` step is stopped for
   * review, with `step-in-doubt`.
   */
  reason: SkippedJob["reason"] | null;
  /** What happened and what comes next. */
  message: string;
}

/** A dead letter must match all that are given. A call that changes something needs at least one. */
export interface DeadLetterSelection {
  /** The dead letters with these job ids. */
  ids?: readonly string[];
  /** The name of the job type. */
  name?: string;
  /** The class of the last error. */
  class?: ErrorClass;
  /** A group's `cause`. With its `name`, that selects exactly the group. */
  cause?: string;
  /** An incident's id. */
  incident?: string;
  /** The dead letters that have all of these refs. */
  refs?: GivenRefs;
  /** Every dead letter, unless the others narrow it down. */
  all?: boolean;
}

/** The options of `dead.dismiss`. */
export interface DismissOptions extends DeadLetterSelection, Attribution {
  /** Reports what would happen, and changes nothing. */
  dryRun?: boolean;
  /** Called after each batch. */
  onProgress?: (progress: JobChangeProgress) => void;
}

/** The options of `dead.requeue`. */
export interface RequeueOptions extends DismissOptions, RewindOptions {
  /**
   * Requeues this many first, and the rest only once all of them have succeeded. After the outcome `timed-out`, that
   * result's `canary.ids` go on waiting for the same ones.
   */
  canary?: number | readonly string[];
  /** How long to wait for the canaries. Default 5 min. */
  canaryTimeout?: Duration;
  /**
   * A corrected input, validated as at enqueue. The selection must match exactly one dead letter.
   * A masked value that is left as `getJob` shows it keeps its secret.
   * If the job has finished a step or saved a checkpoint, also give `fromStart`, `fromStep` or `keepSteps`.
   */
  input?: unknown;
  /** With `input`: the finished steps and the checkpoint still hold, though they come from the old input. */
  keepSteps?: boolean;
  /**
   * Answers every review in the selection: what was in doubt took effect. A job goes on after its steps in doubt, and
   * one that has none is closed as succeeded.
   */
  markDone?: boolean;
  /** Answers every review in the selection: what was in doubt had no effect, so it runs again. */
  runAgain?: boolean;
}

/** How far a requeue or a dismissal has come. */
export interface JobChangeProgress {
  /** During `canary`, `done` counts the canaries that have succeeded. */
  phase: "canary" | "changing";
  done: number;
  total: number;
}

/** Which jobs a dismissal, a requeue or a cancel changed, and which it left. */
export interface JobChangeResult {
  /** The jobs that were changed, or in a dry run would be. */
  ids: string[];
  /** Jobs that were selected and left as they are. */
  skipped: SkippedJob[];
  dryRun: boolean;
  /** What a person should know, such as that a job's `onDead` has run. Left out when there is nothing. */
  warnings?: string[];
}

/** What `jobs.cancel` did. */
export interface CancelResult extends JobChangeResult {
  /** What is left for a person to check, such as an `atMostOnce` step whose effect may have happened. */
  warnings: string[];
  /** How many batches were ended, or lost their follow-up. */
  batches?: number;
}

export interface SkippedJob {
  id: string;
  reason:
    | "not-found"
    | "wrong-state"
    | "not-selected"
    | "key-taken"
    | "step-in-doubt"
    | "needs-review"
    | "step-done"
    | "superseded"
    | "on-dead-running";
  /** The same as a sentence, with the way out. */
  message: string;
}

/** What `dead.requeue` did, or in a dry run would do. */
export interface RequeueResult extends JobChangeResult {
  /** Null when no canary ran: none was asked for, it is a dry run, or nothing could be requeued. */
  canary: CanaryResult | null;
  /** Those of `ids` that `markDone` closed as succeeded, and that do not run. Left out when there are none. */
  markedDone?: string[];
}

export interface CanaryResult {
  /** Only `passed` releases the rest. With `no-worker`, nothing was requeued. */
  outcome: "passed" | "failed" | "timed-out" | "no-worker";
  /** The canaries. They are among the result's `ids` too. */
  ids: string[];
  /** How many dead letters were not released. */
  heldBack: number;
  /** What happened and what to do next. */
  message: string;
}

/** The dead letters that share a job name and a cause. */
export interface DeadLetterGroup {
  name: string;
  /** The error in a few words, such as `auth (HTTP 401)`. */
  cause: string | null;
  class: ErrorClass | null;
  count: number;
  /** How many are held for review, and do not run again until a person answers. */
  inDoubt: number;
  /** When the first and the last of them died. */
  firstAt: string;
  lastAt: string;
  /** The error message of the latest. */
  sampleMessage: string | null;
  /** The latest few. */
  sampleIds: string[];
  /** The distinct refs of those few. */
  sampleRefs: Refs[];
}

/** One entry of the audit log. */
export interface AuditRecord extends AuditEntry {
  id: string;
  /** What was selected, such as `name send-mail, class auth`. */
  subject: string | null;
  /** What else there is to know, such as which input fields were corrected. Never a value of the input. */
  detail: string | null;
  jobCount: number;
  /** The first few of the jobs. */
  sampleIds: string[];
}

/** The answer of `why`. */
export interface Explanation {
  target: string;
  /** How the target was read. */
  kind: "job" | "name" | "schedule" | "monitor" | "ref";
  /** One for each job, or for each thing worth knowing about a job type. */
  findings: Finding[];
}

export type { Finding };
