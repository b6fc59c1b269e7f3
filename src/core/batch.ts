import type { NewJob, Refs } from "./new-job.js";

export const batchStates = ["filling", "running", "finished", "incomplete"] as const;

/** Where a batch stands. It is `filling` while its source is read, and `incomplete` if that broke off. */
export type BatchState = (typeof batchStates)[number];

/** The options of `listBatches`. */
export interface ListBatchesOptions {
  /** The name of the chunk jobs. */
  name?: string;
  /** Only batches in this state. */
  state?: BatchState;
  /** The last id of the page before. */
  after?: string;
  /** Default 100. */
  limit?: number;
}

export interface BatchCounts {
  total: number;
  succeeded: number;
  /** Ended without success: dead, dismissed or cancelled. */
  failed: number;
  /** Queued or running. */
  waiting: number;
}

/** A batch as people and programs see it. Times are ISO 8601 in UTC. */
export interface BatchView {
  id: string;
  /** The name of its chunk jobs. */
  name: string;
  /** While it is `filling`, the totals still grow. */
  state: BatchState;
  chunks: BatchCounts;
  items: BatchCounts;
  refs: Refs;
  createdAt: string;
  endedAt: string | null;
  /** Why it is incomplete. */
  reason: string | null;
  followUpId: string | null;
}

/** How a batch ended, as its follow-up is told. The counts at the top are of chunks. */
export interface BatchOutcome extends Omit<BatchCounts, "waiting"> {
  id: string;
  items: Omit<BatchCounts, "waiting">;
}

/** What `enqueueBatch` stored. */
export interface EnqueuedBatch {
  id: string;
  chunks: number;
  items: number;
}

export interface Chunk {
  job: NewJob;
  items: number;
  /** Of the inputs of all chunks up to this one. */
  digest: string;
}

/** What a producer asks of the store. Each is safe to repeat. */
export type BatchOrder = { uuid: string } & (
  | { kind: "open"; name: string; refs: Refs | null; followUp: NewJob | null; timeoutMs: number }
  /** `from` is the position of the first chunk. Those that the queue has no room for are left out. */
  | { kind: "add"; from: number; chunks: readonly Chunk[]; lookForHold: boolean }
  | { kind: "renew" }
  | { kind: "seal" }
  | { kind: "abandon"; reason: string }
);

/** A batch after an order. */
export interface StoredBatch extends EnqueuedBatch {
  state: BatchState;
  digest: string | null;
  reason: string | null;
  /** Answers `lookForHold` when no chunk found room: a pause, a window or a breaker keeps the queue from draining. */
  held?: boolean;
}

export function chunkJobsOf(order: BatchOrder): NewJob[] {
  return order.kind === "add" ? order.chunks.map((chunk) => chunk.job) : [];
}

export function outcomeOf({ id, chunks, items }: BatchView): BatchOutcome {
  const ended = ({ total, succeeded, failed }: BatchCounts) => ({ total, succeeded, failed });
  return { id, ...ended(chunks), items: ended(items) };
}
