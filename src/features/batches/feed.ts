import { setTimeout as sleep } from "node:timers/promises";
import { formatDuration } from "../../base/duration.js";
import { JobwardenError, UsageError } from "../../base/errors.js";
import { pauseBefore } from "../../engine/enqueue/backpressure/limits.js";
import type { QueueAdmission } from "../../engine/enqueue/backpressure/options.js";
import { sizeOf } from "../../engine/enqueue/insert.js";
import { textAsGiven } from "../../engine/enqueue/job-input.js";
import type { EnqueuedBatch } from "../../engine/job/batch-types.js";
import { classifyError } from "../../engine/job/classify/classify-error.js";
import { TransientError } from "../../engine/job/handler-errors.js";
import type { NewJob } from "../../engine/job/new-job.js";
import type { BatchPlan } from "./plan.js";
import type { BatchOrder, Chunk, StoredBatch } from "./policy.js";
import { equalButForMasks, isSameSource, nextDigest } from "./same-source.js";

/** The source is read this far ahead of the database, and no further. */
const AHEAD_CHUNKS = 100;
const AHEAD_CHARACTERS = 4_000_000;
/** A full queue is asked for room more often than this, but asking why it is full takes several queries. */
const LOOK_FOR_HOLD_EVERY_MS = 1_000;

interface BatchOutlet {
  uuid: string;
  admission: QueueAdmission | null;
  send(order: BatchOrder): Promise<StoredBatch>;
  /** Told of each chunk that an earlier attempt has stored. Passing over those is progress too. */
  skipped?(): void;
  /** The masked input of the last chunk that an earlier attempt has stored, unless it has been pruned. */
  lastInput?(batchId: string): Promise<string | null>;
}

/** Turns a source into chunk jobs. What it reads while one write is under way goes into the next. */
export class BatchFeed {
  readonly #plan: BatchPlan;
  readonly #outlet: BatchOutlet;
  readonly #unstored: Chunk[] = [];
  #batch: StoredBatch;
  #unstoredCharacters = 0;
  #position = 0;
  #digest = "";
  #sourceEnded = false;
  #writing: Promise<void> | undefined;
  #failure: { error: unknown } | undefined;
  #advancedAt = performance.now();
  #lookedForHoldAt = 0;

  private constructor(plan: BatchPlan, outlet: BatchOutlet, batch: StoredBatch) {
    this.#plan = plan;
    this.#outlet = outlet;
    this.#batch = batch;
  }

  static async open(plan: BatchPlan, outlet: BatchOutlet): Promise<BatchFeed> {
    const { name, refs, followUp, followUpWhen, timeoutMs } = plan;
    const batch = await outlet.send({ kind: "open", uuid: outlet.uuid, name, refs, followUp, followUpWhen, timeoutMs });
    return new BatchFeed(plan, outlet, batch);
  }

  get stored(): EnqueuedBatch {
    const { id, chunks, items } = this.#batch;
    return { id, chunks, items };
  }

  /** It takes no more items: it is stored whole, or cancelled. */
  get closed(): boolean {
    return this.#batch.state !== "filling";
  }

  get snoozedSince(): boolean {
    return this.#batch.snoozedSince === true;
  }

  get cancelled(): boolean {
    return this.#batch.state === "cancelled";
  }

  /** True when the source has given nothing for its whole timeout, with nothing left to write. */
  get sourceStalled(): boolean {
    return !this.#sourceEnded && !this.#writing && performance.now() - this.#advancedAt > this.#plan.stallTimeoutMs;
  }

  /** Reads the source to its end, unless an earlier attempt has, or the batch is cancelled. */
  async run(): Promise<EnqueuedBatch> {
    if (this.closed) return this.stored;
    try {
      await this.#read();
    } finally {
      this.#sourceEnded = true;
      // Also when the source throws: the whole chunks that it gave before are kept.
      await this.#writing;
    }
    if (this.#failure) throw this.#failure.error;
    if (this.#position < this.#batch.chunks) throw this.#sourceChanged();
    for (let tries = 0; this.#batch.state === "filling"; tries++) {
      await this.#send({ kind: "seal", uuid: this.#outlet.uuid }, tries);
    }
    return this.stored;
  }

  async #read(): Promise<void> {
    let items: unknown[] = [];
    for await (const item of this.#plan.source) {
      if (!this.#writing) this.#advancedAt = performance.now();
      if (items.push(item) < this.#plan.chunkSize) continue;
      await this.#add(items);
      if (this.cancelled) return;
      items = [];
    }
    if (items.length > 0) await this.#add(items);
  }

  async #add(items: unknown[]): Promise<void> {
    const count = items.length;
    const job = await this.#plan.chunkJob(items, this.#position);
    this.#digest = nextDigest(this.#digest, textAsGiven(job.input), this.#plan.secretPaths);
    // An earlier attempt stored these. Skipping them is right only if the source has given the same again.
    if (++this.#position <= this.#batch.chunks) {
      if (this.#position === this.#batch.chunks && !(await this.#hasGivenTheSame(job))) throw this.#sourceChanged();
      this.#outlet.skipped?.();
      return;
    }
    if (this.#failure) throw this.#failure.error;
    if (this.cancelled) return;
    // Whatever `whenFull` says, a batch waits: dropping or refusing part of it would help nobody.
    const { admission } = this.#outlet;
    const limited = admission ? { ...job, admission: { ...admission, whenFull: "wait" as const } } : job;
    this.#unstored.push({ job: limited, items: count, digest: this.#digest });
    this.#unstoredCharacters += sizeOf(job);
    this.#writing ??= this.#write();
    if (this.#unstored.length >= AHEAD_CHUNKS || this.#unstoredCharacters >= AHEAD_CHARACTERS) await this.#writing;
  }

  /** Where the digests cannot tell, the last chunk does: an item more or less before it would have shifted it. */
  async #hasGivenTheSame(last: NewJob): Promise<boolean> {
    const same = isSameSource(this.#batch.digest ?? "", this.#digest);
    if (same !== undefined) return same;
    const stored = await this.#outlet.lastInput?.(this.#batch.id);
    if (!stored) return false;
    return [last.input.text, textAsGiven(last.input)].some((text) =>
      equalButForMasks(JSON.parse(stored), JSON.parse(text)),
    );
  }

  async #write(): Promise<void> {
    const lookEveryMs = Math.min(LOOK_FOR_HOLD_EVERY_MS, this.#plan.stallTimeoutMs / 4);
    try {
      for (let tries = 0; this.#unstored.length > 0 && !this.cancelled; tries++) {
        const from = this.#batch.chunks;
        const lookForHold = performance.now() - Math.max(this.#advancedAt, this.#lookedForHoldAt) >= lookEveryMs;
        if (lookForHold) this.#lookedForHoldAt = performance.now();
        const chunks = [...this.#unstored];
        await this.#send({ kind: "add", uuid: this.#outlet.uuid, from, chunks, lookForHold }, tries);
        if (this.#unstored.splice(0, this.#batch.chunks - from).length === 0) continue;
        this.#advancedAt = performance.now();
        tries = -1;
      }
      this.#unstoredCharacters = 0;
    } catch (error) {
      this.#failure = { error };
    }
    this.#writing = undefined;
  }

  /** One try. A fault that may pass, such as an outage, counts like a queue without room. */
  async #send(order: BatchOrder, tries: number): Promise<void> {
    const { queue, stallTimeoutMs } = this.#plan;
    const stalled = () => performance.now() - this.#advancedAt > stallTimeoutMs;
    if (tries > 0) await sleep(pauseBefore(tries));
    const before = this.#batch.chunks;
    try {
      this.#batch = await this.#outlet.send(order);
    } catch (error) {
      if (stalled() || !(error instanceof JobwardenError) || classifyError(error, 0).kind !== "transient") throw error;
      return;
    }
    if (this.#batch.state === "incomplete") throw new JobwardenError(this.#batch.reason ?? "It was given up.");
    if (this.cancelled) return;
    // A queue that is held back on purpose has not stalled, however long that lasts.
    if (this.#batch.held) this.#advancedAt = performance.now();
    else if (order.kind === "add" && order.lookForHold && this.#batch.chunks === before && stalled()) {
      throw new TransientError(
        `Queue "${queue}" has had no room for ${formatDuration(stallTimeoutMs)}. Check its workers, or raise stallTimeout.`,
        { class: "rate-limit" },
      );
    }
  }

  #sourceChanged(): UsageError {
    return new UsageError(
      `The source of batch ${this.#batch.id} does not begin with the items that an earlier attempt enqueued, so ` +
        "going on could skip or repeat some. Make it give the same items in the same order on every attempt.",
    );
  }
}
