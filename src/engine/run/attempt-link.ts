import { Batcher } from "../../base/batcher.js";
import type { Clock } from "../../base/clock.js";
import { formatDuration } from "../../base/duration.js";
import { DatabaseUnavailableError, messageOf, UsageError } from "../../base/errors.js";
import type { Logger } from "../../base/logger.js";
import { command } from "../../base/phrases.js";
import { backoffMs, retrying } from "../../base/retrying.js";
import type { Bucket } from "../../base/token-bucket.js";
import type { StoredValue } from "../../base/values/stored-value.js";
import type { Database } from "../../db/store.js";
import type { Work } from "../../db/work.js";
import { type BatchOrder, chunkJobsOf, type StoredBatch } from "../../features/batches/policy.js";
import type { Fence } from "../claim/claim.js";
import { reserveTokens, returnTokens } from "../claim/limits/queries.js";
import { publishedAdmission } from "../enqueue/backpressure/limits.js";
import type { QueueAdmission } from "../enqueue/backpressure/options.js";
import { untilAdmitted } from "../enqueue/backpressure/wait.js";
import { publishedPolicy } from "../job/find-job.js";
import type { JobPolicy } from "../job/job-policy.js";
import type { Enqueued, NewJob } from "../job/new-job.js";
import { ownFailure, type Report } from "../settle/ending.js";
import type { EnqueueStore } from "../store.js";
import { attemptFields, type LoggedAttempt } from "./attempt-log.js";
import type { StepStart, Stop, WorkerLink } from "./link.js";
import {
  addFollowUps,
  type FollowUp,
  type FollowUpHistory,
  fillOwnBatch,
  readFollowUps,
} from "./steps/follow-up-queries.js";
import { type JournalEntry, type Position, type StepRecord, stepEntry } from "./steps/journal.js";
import type { OnceKeyAnswer } from "./steps/once-key.js";
import {
  type JournalWrite,
  keepInput,
  type OnceStep,
  settleOnceKey,
  startOnceStep,
  writeJournal,
} from "./steps/queries.js";
import { addStrayError, type StrayError } from "./stray-errors.js";

const REVIEW_RECHECK_MS = 30_000;
const THROTTLE_LOOK_MS = 100;
const LONG_THROTTLE_MS = 10_000;
const STRAY_PATIENCE_MS = 600_000;
const JOURNAL_WRITES_AT_ONCE = 200;

/** The attempt as its link sees it. */
export interface LinkedAttempt extends Fence, LoggedAttempt {
  readonly stop: Stop;
  /** True once its outcome is decided. Nothing more is written for it. */
  readonly over: boolean;
  readonly keepsPlace: boolean;
  /** Tells the handler to stop. A null report says that the job is no longer this attempt's. */
  interrupt(report: Report | null): void;
  leftRunning(code: Promise<unknown>): void;
}

export interface LinkServices {
  db: Database & EnqueueStore;
  logger: Logger;
  clock: Clock;
  /** Shared by a worker's attempts, so that their steps commit together. */
  journal: Batcher<JournalWrite, boolean>;
}

interface Unsaved {
  position: Position | null;
  checkpoint: StoredValue | null;
}

/** Each write resolves to false if its fence refuses it. */
export function journalBatcher(db: Database): LinkServices["journal"] {
  return new Batcher(JOURNAL_WRITES_AT_ONCE, async (batch) => {
    const held = await db.write(() => writeJournal(batch.map((write) => write.item)));
    for (const [index, write] of batch.entries()) write.resolve(held[index] === true);
  });
}

/** Waits out an outage: the writes of an attempt are all safe to repeat. */
export function untilAnswered<T>(call: () => Promise<T>, giveUp: () => boolean): Promise<T> {
  const pauseAfter = (error: unknown, failures: number) =>
    error instanceof DatabaseUnavailableError && !giveUp() ? backoffMs(failures, 50, 2_000) : null;
  return retrying(call, pauseAfter, { ref: false });
}

/** The worker's end of the link to a handler. It merges signs of life, and fences every write. */
export class AttemptLink implements WorkerLink {
  /** On the worker's clock. */
  movedAt: number;
  step: string | null = null;
  /** The attempt has finished a step or saved a new checkpoint. */
  advanced = false;
  /** The code that is under way, or that failed, has read its idempotency key, so repeating it does no harm. */
  keyed = false;
  readonly #attempt: LinkedAttempt;
  readonly #services: LinkServices;
  readonly #flushMs: number;
  /** Cleared only by a write that succeeds, so an outage neither loses a checkpoint nor brings an older one back. */
  #unsaved: Unsaved | undefined;
  #flushing: Promise<void> | undefined;
  #cancelFlush: (() => void) | undefined;

  constructor(attempt: LinkedAttempt, services: LinkServices, flushMs: number) {
    this.#attempt = attempt;
    this.#services = services;
    this.#flushMs = flushMs;
    this.movedAt = services.clock.now();
  }

  get over(): boolean {
    return this.#attempt.over;
  }

  get keepsPlace(): boolean {
    return this.#attempt.keepsPlace;
  }

  moved(position: Position | null, checkpoint: StoredValue | null): void {
    if (this.#attempt.over) return;
    if (checkpoint) this.advanced = true;
    this.#note(position, checkpoint);
    // The first sign is written at once, and later ones once for each interval.
    this.#cancelFlush ??= this.#services.clock.after(0, () => this.#flushOnTime());
  }

  noteKeyed(keyed: boolean): void {
    this.keyed = keyed;
  }

  async startStep(step: StepRecord, position: Position, notes: readonly JournalEntry[]): Promise<StepStart> {
    const attempt = this.#attempt;
    const { onceKey } = step;
    attempt.stop.throwIfStopped();
    if (onceKey === null) {
      await this.#save(position, [...notes, stepEntry(step, null)]);
      return { action: "run" };
    }
    await this.#save(position, notes);
    for (let pauseMs = 25; ; pauseMs = Math.min(2 * pauseMs, 1_000)) {
      const answer = await this.#askForKey({ ...step, onceKey });
      if (answer.action === "run" || answer.action === "reuse" || answer.action === "taken") return answer;
      if (answer.action === "wait-for-review") {
        const message = `Job ${answer.jobId} may have done this step, with the same onceKey. This job waits until a person has said.`;
        this.#services.logger.warn({ ...attemptFields(attempt), step: step.name }, message);
        const advice = `${message} See ${command("why", answer.jobId)}.`;
        const cause = ownFailure("WaitsForReview", advice, "other", step.name).error;
        attempt.interrupt({ outcome: "snoozed", waitMs: REVIEW_RECHECK_MS, cause });
      }
      if (answer.action === "review") {
        const message = `Job ${answer.jobId} started this step with the same onceKey, and whether it had its effect is unknown.`;
        attempt.interrupt({
          outcome: "failed",
          failure: ownFailure("StepInDoubt", message, "other", step.name),
          review: true,
        });
      }
      attempt.stop.throwIfStopped();
      // Waiting for another job is not being stuck; that one has its own timeouts.
      this.moved(null, null);
      await this.#services.clock.sleep(pauseMs);
      attempt.stop.throwIfStopped();
    }
  }

  async endStep(step: StepRecord, position: Position, value: StoredValue | null): Promise<void> {
    if (value) this.advanced = true;
    const entries = [stepEntry({ ...step, atMostOnce: step.atMostOnce && value !== null }, value)];
    if (step.onceKey === null) return this.#save(position, entries);
    const fence = this.#attempt;
    await this.#write(() =>
      this.#services.db.write(function* () {
        const [held] = yield* writeJournal([{ fence, ageMs: 0, position: null, entries }]);
        if (held) yield* settleOnceKey(fence.id, step.name, value);
        return held || null;
      }),
    );
    this.moved(position, null);
  }

  note(entries: readonly JournalEntry[]): Promise<void> {
    return this.#save(null, entries);
  }

  async keepInput(input: StoredValue): Promise<void> {
    await this.#write(async () => (await this.#services.db.write(() => keepInput(this.#attempt, input))) || null);
  }

  leftRunning(code: Promise<unknown>): void {
    this.#attempt.leftRunning(code);
  }

  strayed(stray: StrayError): void {
    const { db, logger } = this.#services;
    const giveUpAt = performance.now() + STRAY_PATIENCE_MS;
    untilAnswered(
      () => db.write(() => addStrayError(stray)),
      () => performance.now() > giveUpAt,
    ).catch((error) =>
      logger.error({ jobId: stray.jobId }, `No incident could be opened for a job's late error: ${messageOf(error)}`),
    );
  }

  earlierFollowUps(): Promise<FollowUpHistory> {
    return this.#write(() => this.#services.db.read(() => readFollowUps(this.#attempt.id)));
  }

  enqueue(followUps: readonly FollowUp[]): Promise<Enqueued[]> {
    const { db } = this.#services;
    const jobs = followUps.map((each) => each.job);
    let tries = 0;
    return untilAdmitted(db, true, () => {
      // Waiting for room is not being stuck, and a refused transaction takes its own sign of life with it.
      if (tries++ > 0) this.moved(null, null);
      return this.#writeJobs(jobs, () => addFollowUps(db.dialect, this.#attempt, followUps));
    });
  }

  fillBatch(order: BatchOrder): Promise<StoredBatch> {
    return this.#writeJobs(chunkJobsOf(order), () => fillOwnBatch(this.#services.db.dialect, this.#attempt, order));
  }

  publishedAdmission(queue: string): Promise<QueueAdmission | null> {
    return untilAnswered(
      () => publishedAdmission(this.#services.db, queue),
      () => this.#attempt.over,
    );
  }

  publishedPolicy(name: string): Promise<JobPolicy | null> {
    return untilAnswered(
      async () => publishedPolicy(this.#services.db, name),
      () => this.#attempt.over,
    );
  }

  async throttle(name: string, bucket: Bucket, count: number): Promise<void> {
    const attempt = this.#attempt;
    const { db, clock } = this.#services;
    const key = `throttle ${name}`;
    attempt.stop.throwIfStopped();
    const waitMs = await untilAnswered(
      () => db.write(() => reserveTokens(key, bucket, count)),
      () => attempt.over,
    );
    if (waitMs >= LONG_THROTTLE_MS) {
      this.log("info", { throttle: name }, `Waiting ${formatDuration(Math.ceil(waitMs))} at the throttle "${name}".`);
    }
    for (const readyAt = clock.now() + waitMs; clock.now() < readyAt; ) {
      if (attempt.over || attempt.stop.reason) {
        await db.write(() => returnTokens(key, count));
        throw attempt.stop.reason ?? new UsageError("The attempt has ended. Await ctx.throttle.");
      }
      // A long wait for a token is not being stuck. Short ones do not count, so a loop that only throttles still is.
      if (waitMs > this.#flushMs) this.moved(null, null);
      await clock.sleep(Math.min(readyAt - clock.now(), THROTTLE_LOOK_MS));
    }
    attempt.stop.throwIfStopped();
  }

  log(level: keyof Logger, fields: object, message: string): void {
    const own = { ...attemptFields(this.#attempt), source: "handler" };
    this.#services.logger[level]({ ...(this.step !== null && { step: this.step }), ...fields, ...own }, message);
  }

  /** Saves what is left once the handler has ended. Undefined when there is nothing to wait for. */
  close(): Promise<void> | undefined {
    this.#cancelFlush?.();
    this.#cancelFlush = undefined;
    if (!this.#unsaved) return undefined;
    return Promise.resolve(this.#flushing).then(() => this.#flush({ last: true }));
  }

  #flushOnTime(): void {
    if (!this.#unsaved) {
      this.#cancelFlush = undefined;
      return;
    }
    this.#flushing ??= this.#flush({ last: false }).finally(() => {
      this.#flushing = undefined;
    });
    this.#cancelFlush = this.#services.clock.after(this.#flushMs, () => this.#flushOnTime());
  }

  async #flush({ last }: { last: boolean }): Promise<void> {
    if (!this.#unsaved) return;
    try {
      // No later flush makes up for the last one, and the next attempt goes on from its checkpoint.
      const held = await untilAnswered(
        () => this.#send([]),
        () => !last || !this.#unsaved?.checkpoint,
      );
      if (!held) this.#attempt.interrupt(null);
    } catch (error) {
      // An outage is reported by the worker's own loops, once rather than for each job.
      const level = error instanceof DatabaseUnavailableError ? "debug" : "warn";
      this.#services.logger[level](
        attemptFields(this.#attempt),
        `Could not save a job's progress: ${messageOf(error)}`,
      );
    }
  }

  #note(position: Position | null, checkpoint: StoredValue | null): void {
    this.movedAt = this.#services.clock.now();
    if (position) this.step = position.step;
    this.#unsaved = {
      position: position ?? this.#unsaved?.position ?? null,
      checkpoint: checkpoint ?? this.#unsaved?.checkpoint ?? null,
    };
  }

  /** Writes the entries with whatever is unsaved now. False when the fence refuses it. */
  async #send(entries: readonly JournalEntry[]): Promise<boolean> {
    const sent = this.#unsaved;
    const value = sent?.checkpoint;
    const held = await this.#services.journal.add({
      fence: this.#attempt,
      ageMs: this.#services.clock.now() - this.movedAt,
      position: sent?.position ?? null,
      entries: value ? [...entries, { kind: "checkpoint", name: "", position: 0, atMostOnce: false, value }] : entries,
    });
    if (this.#unsaved === sent) this.#unsaved = undefined;
    else if (this.#unsaved && this.#unsaved.checkpoint === value) this.#unsaved.checkpoint = null;
    return held;
  }

  async #save(position: Position | null, entries: readonly JournalEntry[]): Promise<void> {
    if (!this.#attempt.over) this.#note(position, null);
    await this.#write(async () => (await this.#send(entries)) || null);
  }

  #askForKey(step: OnceStep): Promise<OnceKeyAnswer> {
    const fence = this.#attempt;
    let doubt: OnceKeyAnswer | undefined;
    return this.#write(() =>
      this.#services.db.write(function* () {
        const answer = yield* startOnceStep(fence, step);
        if (answer?.action === "review") doubt = answer;
        // Taking over a doubt makes the key this job's own, so asking again after a lost reply would clear it to run.
        return answer?.action === "run" ? (doubt ?? answer) : answer;
      }),
    );
  }

  async #writeJobs<T>(jobs: readonly NewJob[], work: () => Work<T | null>): Promise<T> {
    this.#attempt.stop.throwIfStopped();
    return this.#write(() => this.#services.db.writeJobs(jobs, work));
  }

  /** `call` gives null when the fence refuses it. */
  async #write<T>(call: () => Promise<T | null>): Promise<T> {
    const attempt = this.#attempt;
    const ask = () => {
      // A handler that waits for our database is not stuck.
      this.movedAt = this.#services.clock.now();
      return call();
    };
    const answer = attempt.over ? null : await untilAnswered(ask, () => attempt.over);
    if (answer !== null) return answer;
    attempt.interrupt(null);
    throw (
      attempt.stop.reason ?? new UsageError("The attempt has ended. Await each call on ctx before the handler returns.")
    );
  }
}
