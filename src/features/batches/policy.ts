import type { BatchCounts, BatchOutcome, BatchState, BatchView, EnqueuedBatch } from "../../engine/job/batch-types.js";
import type { NewJob, Refs } from "../../engine/job/new-job.js";
import { hasRefs } from "../../engine/job/refs.js";

export const followUpTimes = ["settled", "ended"] as const;

/** `settled` means that every chunk has ended and none is a dead letter. `ended` does not mind dead letters. */
export type FollowUpTime = (typeof followUpTimes)[number];

export interface Chunk {
  job: NewJob;
  items: number;
  /** Of the inputs of all chunks up to this one. */
  digest: string;
}

/** What a producer asks of the store. Each is safe to repeat. */
export type BatchOrder = { uuid: string } & (
  | {
      kind: "open";
      name: string;
      refs: Refs | null;
      followUp: NewJob | null;
      followUpWhen: FollowUpTime;
      timeoutMs: number;
    }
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
  /** Answers `open`: the job that filled it has snoozed since. */
  snoozedSince?: boolean;
}

/** The part of a cancel's selection that can be true of jobs which a batch has yet to make. */
export interface BatchSelection {
  name: string | null;
  refs: Refs;
  /** Only the batch with this id. */
  batch?: string | null;
}

type Selectable = Pick<NewJob, "name" | "refs">;

export function chunkJobsOf(order: BatchOrder): NewJob[] {
  return order.kind === "add" ? order.chunks.map((chunk) => chunk.job) : [];
}

export function outcomeOf({ id, chunks, items }: BatchView): BatchOutcome {
  const ended = ({ total, succeeded, failed }: BatchCounts) => ({ total, succeeded, failed });
  return { id, ...ended(chunks), items: ended(items) };
}

/**
 * A selection that covers all of a batch's chunks ends the batch, so that its follow-up does not run on part of the
 * work. A follow-up can also be selected alone, since it has its own name and the refs from its own input.
 */
export function whatIsCancelled(batch: Selectable, followUp: Selectable | null, { name, refs }: BatchSelection) {
  const selected = (job: Selectable) => (name === null || name === job.name) && hasRefs(job.refs ?? {}, refs);
  if (selected(batch)) return "batch";
  return followUp && selected(followUp) ? "follow-up" : null;
}
