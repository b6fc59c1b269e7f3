import type { Duration } from "../../base/duration.js";
import type { AdaptedTransaction, PgClient, SqliteDatabase } from "../../db/transaction.js";
import type { EnqueuedBatch } from "../../features/batches/policy.js";
import type { Enqueued } from "../job/new-job.js";

/** Refs as they may be given. Numbers become text, and null or undefined leaves the ref out. */
export type GivenRefs = Record<string, string | number | bigint | null | undefined>;

/** The options of `ctx.enqueue` and `ctx.enqueueMany`, which the warden's enqueue calls have too. */
export interface FollowUpOptions<Given = unknown> {
  /** Makes the job unique among the queued and running jobs of its name. A function gets each input. */
  key?: string | ((input: Given) => string | undefined);
  /** Keeps the key taken for this long after the job has succeeded. */
  keepKeyFor?: Duration;
  /** `"keep"` (default) leaves the job that holds the key as it is. With `"replace"` the newest input wins. */
  onDuplicate?: "keep" | "replace";
  /** The job is due after this long. Give this or `runAt`. */
  delay?: Duration;
  /** The job is due at this time. Give this or `delay`. */
  runAt?: Date | string;
  /** Overrides the job's own. Higher runs first. */
  priority?: number;
  /** Added to the job's own refs. */
  refs?: GivenRefs;
}

/** The options of `enqueue` and `enqueueMany`. */
export interface EnqueueOptions<Given = unknown> extends FollowUpOptions<Given> {
  /**
   * PostgreSQL: your open transaction, as a `pg` client or through `fromPrisma` and its siblings in
   * `jobwarden/adapters`. The job exists only if that transaction commits. On SQLite, use `enqueueSync`.
   */
  tx?: PgClient | AdaptedTransaction;
}

/** The options of `enqueueSync`. */
export interface SyncEnqueueOptions<Given = unknown> extends FollowUpOptions<Given> {
  /** The better-sqlite3 `Database` on which your transaction is open, or `fromDrizzle(tx)`. */
  tx: SqliteDatabase | AdaptedTransaction;
}

/** The options of `enqueueStream`. */
export interface StreamEnqueueOptions<Given = unknown> extends FollowUpOptions<Given> {
  /** After the commit, gets the answers in the order of the inputs, a part at a time. Each call is awaited. */
  onStored?(answers: Enqueued[]): unknown;
}

/** The options of `enqueueBatch`. */
export interface BatchOptions<FollowUp = unknown> {
  /** How many items each chunk job gets. Default 100. */
  chunkSize?: number;
  /** Runs once, when the source is exhausted and every chunk has ended. It reads how they ended from `ctx.batch`. */
  followUp?: {
    /** The job, or its name. */
    job: JobTaking<FollowUp> | string;
    /** The follow-up's input. */
    input?: NoInfer<FollowUp>;
    /**
     * With `"settled"`, the default, it also waits until each dead chunk has succeeded or been dismissed. With `"ended"`
     * it runs although chunks are dead letters.
     */
    when?: "settled" | "ended";
  };
  /** Overrides the chunk job's own. */
  priority?: number;
  /** Added to the refs of every chunk and of the follow-up. */
  refs?: GivenRefs;
  /** The longest wait for the next item, for room in the queue or for the database. Default 15 min. */
  stallTimeout?: Duration;
}

/** A job, as far as its input goes. */
interface JobTaking<Given> {
  readonly name: string;
  readonly "~given"?: (input: Given) => void;
}

export type Source<Item> = Iterable<Item> | AsyncIterable<Item>;

export interface EnqueueBatch {
  /** `map` makes each chunk job's input from its items. */
  <Item, Given, FollowUp>(
    job: JobTaking<Given> | string,
    source: Source<Item>,
    options: BatchOptions<FollowUp> & {
      /** Makes a chunk job's input from its items. Without it, the input is the array of items. */
      map(items: Item[], index: number): NoInfer<Given> | Promise<NoInfer<Given>>;
    },
  ): Promise<EnqueuedBatch>;
  <Item, FollowUp>(
    job: JobTaking<NoInfer<Item>[]> | string,
    source: Source<Item>,
    options?: BatchOptions<FollowUp>,
  ): Promise<EnqueuedBatch>;
}
