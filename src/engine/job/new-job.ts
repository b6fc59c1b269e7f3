import type { StoredValue } from "../../base/values/stored-value.js";
import type { QueueAdmission } from "../enqueue/backpressure/options.js";

/** Who or what a job is about, such as `{ account: "acme" }`. Searchable, and shown in logs and alerts. */
export type Refs = Record<string, string>;

/** A checked job, ready to be stored. */
export interface NewJob {
  uuid: string;
  name: string;
  queue: string;
  priority: number;
  /** A fixed time, or null to count `delayMs` from the database's clock. */
  runAt: number | null;
  delayMs: number;
  input: StoredValue;
  refs: Refs | null;
  key: string | null;
  keepKeyMs: number | null;
  /** Its key under `perKey`. */
  groupKey: string | null;
  /** It never starts later than this after it was due. */
  expireMs?: number;
  replace: boolean;
  /** With `replace`: how far it may put off the job that it replaces, from that one's enqueue. Ten delays unless given. */
  atMostMs?: number;
  /** The job with the same key that must end first. */
  afterId: string | null;
  /** The limits of its queue. A job that the system makes has none, and so is never refused. */
  admission?: QueueAdmission;
  /** For a chunk, how many items it holds; null for the batch's follow-up. */
  batch?: { id: string; items: number | null };
  /** The span that enqueued it, as a W3C `traceparent`, and its meta. See `meta.ts`. */
  trace?: string;
}

export function withTrace(job: NewJob, trace: string | undefined): NewJob {
  return trace === undefined ? job : { ...job, trace };
}

/** What an enqueue gives for each job. */
export interface Enqueued {
  id: string;
  /** False when a job with the same key already stood for this one. */
  created: boolean;
}

/** What `enqueueStream` made of its inputs. */
export interface EnqueuedStream {
  created: number;
  /** Inputs for which a job with the same key already stood. */
  duplicates: number;
}
