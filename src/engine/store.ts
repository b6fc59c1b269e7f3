import type { Listener } from "../db/notifications.js";
import type { Database, HandlerTransactions, SyncTransaction } from "../db/store.js";
import type { JoiningCall } from "../db/transaction.js";
import type { Work } from "../db/work.js";
import type { ClaimAnswer, CompleteAndClaim, Fence, Poll } from "./claim/claim.js";
import type { Overflow } from "./enqueue/backpressure/admission.js";
import type { Enqueued, NewJob } from "./job/new-job.js";
import type { Emitted, NewEvent } from "./wait/events.js";

export interface EnqueueStore {
  /** Stores all the jobs or none, and resolves after the commit. Concurrent calls share one. A full queue throws `Refused`. */
  enqueue(jobs: readonly NewJob[]): Promise<Enqueued[]>;
  /** PostgreSQL: the same inside a transaction that the caller commits. A wrong `tx` throws before any I/O. Closing waits for `use`. */
  enqueueIn<T>(tx: unknown, use: (enqueue: EnqueueStore["enqueue"]) => Promise<T>): Promise<T>;
  /** The same for an event. */
  emitIn<T>(tx: unknown, use: (emit: (event: NewEvent) => Promise<Emitted>) => Promise<T>): Promise<T>;
  /** SQLite: takes the write lock in a transaction that the caller commits. A refusal names the `call`. */
  joinSync(tx: unknown, call?: JoiningCall): SyncTransaction;
  /**
   * Stores an event, and holds no connection while it waits for the key. Concurrent calls share a commit. Null if the attempt
   * `by` no longer holds its job.
   */
  writeEvent(event: NewEvent, by?: Fence): Promise<Emitted | null>;
  /** A `write` that adds these jobs. It holds no connection while another transaction has their keys or their queue. */
  writeJobs<T>(jobs: readonly NewJob[], work: () => Work<T>): Promise<T>;
  /** The same for any number of jobs like these, with an enqueue's promise: a commit whose reply is lost is looked up. */
  writeManyJobs<T>(sample: readonly NewJob[], work: () => Work<T>): Promise<T>;
  /** Records a refusal for the alert rules, at once or within a second. It does not reject. */
  noteRefusal(refusal: Overflow): Promise<void>;
}

export interface JobSource {
  /** Records successes and claims jobs for free slots, in one transaction and one round trip. */
  completeAndClaim(request: CompleteAndClaim): Promise<ClaimAnswer>;
  /** Finds where jobs of these names wait, and which jobs the worker still holds. */
  poll(worker: string, names: readonly string[]): Promise<Poll>;
  /** Notifications can be lost, so a listener also polls. Returns the function that stops listening. */
  listen(onNotification: Listener): () => void;
  /** No notification can arrive, as behind a pooler in transaction mode. */
  isDeaf?(): boolean;
}

export interface Store extends Database, EnqueueStore, JobSource, HandlerTransactions {
  /**
   * Calls back when jobs may have changed, as far as this store learns that for free: after its own workers' writes, and
   * on SQLite after any process's. Returns the function that stops it.
   */
  watch(onChange: () => void): () => void;
  /** PostgreSQL: closes the connections that no call is using. The next call opens a new one. */
  closeIdle?(): Promise<void>;
  /** Waits for calls under way, then lets go of every connection. With `atOnce` it does not wait, and those calls fail. */
  close(options?: { atOnce?: boolean }): Promise<void>;
}
