import type { Clock } from "../../base/clock.js";
import { DatabaseUnavailableError, messageOf } from "../../base/errors.js";
import type { Logger } from "../../base/logger.js";
import { backoffMs, retrying } from "../../base/retrying.js";
import type { StoredValue } from "../../base/values/stored-value.js";
import type { Database } from "../../db/store.js";
import type { Work } from "../../db/work.js";
import type { Hooks } from "../hooks.js";
import type { JobError } from "../job/job-error.js";
import type { NewJob } from "../job/new-job.js";
import type { ThreadDeadlines } from "../recover/thread/deadlines.js";
import type { EnqueueStore } from "../store.js";
import type { WaitOrder, WaitState } from "../wait/wait.js";
import { attemptFields } from "./attempt-log.js";
import { CallLog } from "./calls/call-log.js";
import type { CallNews } from "./calls/handler-calls.js";
import type { Journals } from "./journals.js";
import {
  attemptEnded,
  type HandlerEnd,
  type LinkedAttempt,
  type RequestHost,
  type Requests,
  type WorkerLink,
} from "./link.js";
import { KeptLog, type LogMask } from "./logs/kept-log.js";
import { onBehalf } from "./origin.js";
import { attemptNote, checkpointEntry, type JournalEntry, type Position } from "./steps/journal.js";
import { noteAlive } from "./steps/journal-writes.js";
import { addStrayError, type StrayError } from "./stray-errors.js";
import { requests } from "./worker-calls.js";

const STRAY_PATIENCE_MS = 600_000;

export interface LinkServices {
  db: Database & EnqueueStore;
  logger: Logger;
  clock: Clock;
  hooks: readonly Hooks[];
  journals: Journals;
  deadlines: Pick<ThreadDeadlines, "missedFlush">;
}

/** Waits out an outage: the writes of an attempt are all safe to repeat. */
export function untilAnswered<T>(call: () => Promise<T>, giveUp: () => boolean): Promise<T> {
  const pauseAfter = (error: unknown, failures: number) =>
    error instanceof DatabaseUnavailableError && !giveUp() ? backoffMs(failures, 50, 2_000) : null;
  return retrying(call, pauseAfter, { ref: false });
}

/** The worker's end of the link to a handler. It merges signs of life, and fences the writes of every request. */
export class AttemptLink implements WorkerLink, RequestHost {
  /** On the worker's clock. */
  movedAt: number;
  step: string | null = null;
  advanced = false;
  /** The code that is under way, or that failed, has read its idempotency key, so repeating it does no harm. */
  keyed = false;
  /** The code of the steps that have timed out. The handler goes on without it, and it may not stop. */
  timedOutSteps: Promise<unknown>[] | undefined;
  /** For a job that keeps the log of a call of `runMany`. */
  maskLog: LogMask | undefined;
  /** For the other jobs of that call: the id of that job. */
  logKeeper: string | undefined;
  /** Cleared only by a write that succeeds, so an outage neither loses a checkpoint nor brings an older one back. */
  #unsaved: { position: Position | null; checkpoint: StoredValue | null } | undefined;
  #flushing: Promise<void> | undefined;
  #cancelFlush: (() => void) | undefined;
  /** When the next flush should begin. A sign of life that comes well after it finds the event loop blocked. */
  #flushAt = 0;
  #checkpointWrites = 0;
  /** Made with the first HTTP call. */
  #calls: CallLog | undefined;
  /** Made with the first line. */
  #log: KeptLog | undefined;
  #savingNotes: Promise<void> | undefined;

  constructor(
    readonly attempt: LinkedAttempt,
    readonly services: LinkServices,
    readonly flushMs: number,
  ) {
    this.movedAt = services.clock.now();
  }

  get over(): boolean {
    return this.attempt.over;
  }

  get keepsPlace(): boolean {
    return this.attempt.keepsPlace;
  }

  moved(position: Position | null, checkpoint: StoredValue | null): void {
    if (this.attempt.over) return;
    if (checkpoint) this.advanced = true;
    this.#note(position, checkpoint);
    // The first sign is written at once, and later ones once for each interval.
    if (!this.#cancelFlush) this.#flushAfter(0);
    else if (this.movedAt >= this.#flushAt + this.flushMs) this.#flushByThread();
  }

  called(news: CallNews): void {
    if (this.attempt.over) return;
    this.#calls ??= new CallLog();
    this.#calls.hear(news, this.services.clock.now());
  }

  /** Puts the calls on record once one has been open for `longMs`, and lines that no progress has taken along. */
  saveNotesIfDue(now: number, longMs: number): void {
    if (this.attempt.over || this.#savingNotes) return;
    const calls = this.#calls?.isDue(now, longMs) === true;
    const since = this.#log?.unsavedSince;
    if (!calls && (since === undefined || now < since + this.flushMs)) return;
    this.#savingNotes = this.#saveNotes({ calls, last: false }).finally(() => {
      this.#savingNotes = undefined;
    });
  }

  noteKeyed(keyed: boolean): void {
    this.keyed = keyed;
  }

  ask(name: string, args: readonly unknown[]): Promise<unknown> {
    const request =
      (requests as Requests)[name] ?? this.services.hooks.find((each) => each.requests?.[name])?.requests?.[name];
    if (!request) throw new Error(`The worker knows no request named "${name}". List it in its feature's hooks.`);
    return onBehalf(() => request(this, ...(args as never[])));
  }

  leftRunning(code: Promise<unknown>): void {
    this.timedOutSteps ??= [];
    this.timedOutSteps.push(code);
  }

  strayed(stray: StrayError): void {
    const { db, logger } = this.services;
    const giveUpAt = performance.now() + STRAY_PATIENCE_MS;
    untilAnswered(
      () => db.write(() => addStrayError(stray)),
      () => performance.now() > giveUpAt,
    ).catch((error) =>
      logger.error({ jobId: stray.jobId }, `No incident could be opened for a job's late error: ${messageOf(error)}`),
    );
  }

  log(level: keyof Logger, fields: object, message: string): void {
    const own = { ...attemptFields(this.attempt), source: "handler" };
    this.keepLine(level, fields, message);
    onBehalf(() =>
      this.services.logger[level]({ ...(this.step !== null && { step: this.step }), ...fields, ...own }, message),
    );
  }

  /** A line is no sign of life: a loop that only logs its errors is stuck. */
  keepLine(level: keyof Logger, fields: object, message: string): void {
    if (!this.attempt.over) this.#addLine(level, fields, message);
  }

  retry<T>(call: () => Promise<T>): Promise<T> {
    return untilAnswered(call, () => this.attempt.over);
  }

  async whileHeld<T>(call: () => Promise<T | null>): Promise<T> {
    const { attempt } = this;
    const ask = () => {
      // A handler that waits for our database is not stuck.
      this.movedAt = this.services.clock.now();
      return call();
    };
    const answer = attempt.over ? null : await this.retry(ask);
    if (answer !== null) return answer;
    attempt.interrupt(null);
    throw attempt.stop.reason ?? attemptEnded();
  }

  async save(position: Position | null, entries: readonly JournalEntry[]): Promise<void> {
    if (!this.attempt.over) this.#note(position, null);
    await this.whileHeld(async () => (await this.#send(entries)) || null);
  }

  async saveFailure(entries: readonly JournalEntry[]): Promise<void> {
    await this.whileHeld(async () => (await this.#sendAlone(entries)) || null);
  }

  async openWait(
    step: string,
    order: WaitOrder,
    position: Position,
    entries: readonly JournalEntry[],
  ): Promise<WaitState> {
    const write = { fence: this.attempt, ageMs: 0, position, entries };
    this.attempt.stop.throwIfStopped();
    return this.whileHeld(() => this.services.journals.openWait({ write, step, order }));
  }

  async writeJobs<T>(jobs: readonly NewJob[], work: () => Work<T>): Promise<T> {
    const { attempt, services } = this;
    attempt.stop.throwIfStopped();
    return this.whileHeld(() =>
      services.db.writeJobs(jobs, function* () {
        // Enqueueing is a sign of life.
        const holds = yield* noteAlive([attempt]);
        return holds(attempt) ? yield* work() : null;
      }),
    );
  }

  /** Saves what is left once the handler has ended. Undefined when there is nothing to wait for. */
  close(end: HandlerEnd | null): Promise<unknown> | undefined {
    this.#cancelFlush?.();
    this.#cancelFlush = undefined;
    const progress = this.#unsaved && Promise.resolve(this.#flushing).then(() => this.#flush({ last: true }));
    const hiddenFailure = end?.outcome === "succeeded" ? end.hiddenFailure : undefined;
    const keepsCalls = end !== null && this.#calls !== undefined && ("failure" in end || this.#calls.outdated);
    // A row for each of a call's successes would cost more than the call has saved.
    if (this.logKeeper !== undefined && end !== null && "failure" in end) {
      this.#addLine("info", {}, `The log of this call of runMany is kept with job ${this.logKeeper}.`);
    }
    // An earlier write of the log may be on its way still, and the outcome must not overtake it.
    const keepsLog = end !== null && this.#log !== undefined;
    if (!hiddenFailure && !keepsCalls && !keepsLog) return progress;
    const calls = keepsCalls || hiddenFailure !== undefined;
    return Promise.all([progress, this.#saveNotes({ calls, hiddenFailure, last: true })]);
  }

  #addLine(level: keyof Logger, fields: object, message: string): void {
    this.#log ??= new KeptLog();
    this.#log.add(level, fields, message, this.services.clock.now());
  }

  #takeLog(): JournalEntry[] {
    const log = this.#log?.take(this.services.clock.now(), this.maskLog);
    return log ? [attemptNote("log", this.attempt, log)] : [];
  }

  #flushAfter(ms: number): void {
    const { clock } = this.services;
    this.#flushAt = clock.now() + ms;
    this.#cancelFlush = clock.after(ms, () => onBehalf(() => this.#flushOnTime()));
  }

  #flushOnTime(): void {
    if (!this.#unsaved) {
      this.#cancelFlush = undefined;
      return;
    }
    this.#flushing ??= this.#flush({ last: false }).finally(() => {
      this.#flushing = undefined;
    });
    this.#flushAfter(this.flushMs);
  }

  /** It all stays unsaved, since the thread's write may not go through. */
  #flushByThread(): void {
    const { id, worker, claim } = this.attempt;
    const { position = null, checkpoint } = this.#unsaved ?? {};
    this.#flushAt = this.movedAt;
    this.services.deadlines.missedFlush({
      fence: { id, worker, claim },
      movedAt: this.movedAt,
      position,
      checkpoint: checkpoint ? this.#entryFor(checkpoint) : null,
    });
  }

  async #flush({ last }: { last: boolean }): Promise<void> {
    if (!this.#unsaved) return;
    try {
      // No later flush makes up for the last one, and the next attempt goes on from its checkpoint.
      const held = await untilAnswered(
        () => this.#send([]),
        () => !last || !this.#unsaved?.checkpoint,
      );
      if (!held) this.attempt.interrupt(null);
    } catch (error) {
      this.#logUnsaved("a job's progress", error);
    }
  }

  async #saveNotes(notes: { calls: boolean; hiddenFailure?: JobError | undefined; last: boolean }): Promise<void> {
    const { attempt, services } = this;
    const { hiddenFailure, last } = notes;
    const calls = notes.calls ? this.#calls : undefined;
    const send = () =>
      this.#sendAlone([
        ...(calls ? [attemptNote("calls", attempt, calls.take(services.clock.now()))] : []),
        ...(hiddenFailure ? [attemptNote("hidden-failure", attempt, hiddenFailure)] : []),
        ...this.#takeLog(),
      ]);
    try {
      // The outcome has to wait out an outage in any case, and without its note a success would pass for a clean one.
      await untilAnswered(send, () => !hiddenFailure && !(last && this.#log));
    } catch (error) {
      calls?.unsaved();
      this.#log?.unsaved(services.clock.now());
      const what = calls ? "a job's outgoing calls" : "a job's log";
      this.#logUnsaved(hiddenFailure ? "the failure that a job's success holds" : what, error);
    }
  }

  #logUnsaved(what: string, error: unknown): void {
    // An outage is reported by the worker's own loops, once rather than for each job.
    const level = error instanceof DatabaseUnavailableError ? "debug" : "warn";
    this.services.logger[level](attemptFields(this.attempt), `Could not save ${what}: ${messageOf(error)}`);
  }

  #note(position: Position | null, checkpoint: StoredValue | null): void {
    this.movedAt = this.services.clock.now();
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
    const now = this.services.clock.now();
    // The whole log is written each time, so a run of quick steps takes it along only once in an interval.
    const log = this.#log?.unsavedSince !== undefined && now >= this.#log.takenAt + this.flushMs ? this.#log : null;
    const given = log ? [...entries, ...this.#takeLog()] : entries;
    const writing = this.services.journals.write({
      fence: this.attempt,
      ageMs: now - this.movedAt,
      position: sent?.position ?? null,
      entries: value ? [...given, this.#entryFor(value)] : given,
    });
    if (log) writing.catch(() => log.unsaved(now));
    const held = await writing;
    if (this.#unsaved === sent) this.#unsaved = undefined;
    else if (this.#unsaved && this.#unsaved.checkpoint === value) this.#unsaved.checkpoint = null;
    return held;
  }

  /** Writes only the entries, with no sign of life. */
  #sendAlone(entries: readonly JournalEntry[]): Promise<boolean> {
    return this.services.journals.write({ fence: this.attempt, ageMs: null, position: null, entries });
  }

  #entryFor(checkpoint: StoredValue): JournalEntry {
    return checkpointEntry(this.attempt, ++this.#checkpointWrites, checkpoint);
  }
}
