import type { Duration } from "../../base/duration.js";
import type { AdaptedTransaction, PgClient, SqliteDatabase } from "../../db/transaction.js";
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
  /** Overrides the job's own. If it has not started this long after it was due, it never starts, and is a dead letter. */
  expireAfter?: Duration;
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

export type Source<Item> = Iterable<Item> | AsyncIterable<Item>;

export function isSource(value: unknown): value is Source<unknown> {
  return typeof value === "object" && value !== null && (Symbol.iterator in value || Symbol.asyncIterator in value);
}
