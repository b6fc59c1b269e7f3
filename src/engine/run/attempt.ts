import { messageOf } from "../../base/errors.js";
import { silentLogger } from "../../base/logger.js";
import type { ClaimedJob } from "../claim/claim.js";
import type { Dispatcher, Slot } from "../claim/dispatcher.js";
import { describeFailure } from "../job/failure.js";
import type { JobPolicy } from "../job/job-policy.js";
import { holdsSecrets, metaIn, traceparentIn } from "../job/meta.js";
import type { ThreadDeadlines } from "../recover/thread/deadlines.js";
import { ownFailure, type Report } from "../settle/ending.js";
import type { Outcomes, Recorded } from "../settle/outcomes.js";
import { noteHandlerStopped } from "../settle/queries.js";
import { noteKeptPlaces } from "../settle/trouble-queries.js";
import type { OpenSpan, Tracing } from "../telemetry/tracing.js";
import { HAS_JOURNAL, IS_AWAITED } from "../wait/wait.js";
import { AttemptLink, type LinkServices, untilAnswered } from "./attempt-link.js";
import { type AttemptObserver, attemptFields, logAttempt } from "./attempt-log.js";
import type { Reservation } from "./journal-room.js";
import { type Assignment, type HandlerEnd, type LinkedAttempt, type Run, type Runner, Stop } from "./link.js";
import { describeKeptPlace, keepsPlace, longCallMs, overdueReport, progressFlushMs } from "./overdue.js";
import type { HandlerHost } from "./running-handler.js";
import type { JournalEntry } from "./steps/journal.js";
import { lockFences } from "./steps/journal-writes.js";

/** How long a job waits in its slot for room for its journal, and then in its queue. */
const ROOM_WAIT_MS = 5_000;
const NO_ROOM_SNOOZE_MS = 10_000;
const NO_ROOM =
  "This job resumes with much data, and other such jobs hold the memory that its worker has for that. It waits for its " +
  "turn, which costs no attempt. To run more of them at once, raise --max-old-space-size or add workers.";

export interface AttemptServices extends LinkServices {
  dispatcher: Pick<Dispatcher, "now" | "succeed" | "setAside" | "release">;
  outcomes: Pick<Outcomes, "report">;
  runnerFor(policy: JobPolicy): Runner;
  /** Where a call of `runMany` runs. */
  host: HandlerHost;
  deadlines: ThreadDeadlines;
  graceMs: number;
  tracing: Tracing | null;
  observe?: AttemptObserver | undefined;
  /** The attempt needs nothing more from this worker. */
  done(slot: Slot): void;
}

/** One attempt in its worker, from the claim until its outcome is on record. */
export class Attempt implements LinkedAttempt {
  readonly id: string;
  readonly worker: string;
  readonly claim: number;
  readonly name: string;
  readonly queue: string;
  readonly number: number;
  readonly refs: string | null;
  readonly meta: string;
  readonly stop = new Stop();
  over = false;
  readonly #slot: Slot;
  readonly #isAwaited: boolean;
  readonly #policy: JobPolicy;
  readonly #services: AttemptServices;
  readonly #link: AttemptLink;
  readonly #startedAt: number;
  readonly #span: OpenSpan | undefined;
  #run: Run | undefined;
  /** Set for a large journal. */
  #room: Reservation | undefined;
  /** Why the handler was told to stop. Null when the job is no longer this attempt's. */
  #interruption: Report | null | undefined;
  /** As it stood at the interruption, since the handler's cleaning up says nothing about the code that was cut off. */
  #wasKeyed: boolean | undefined;
  /** The job was taken from it, or its worker is stopping, so it waits for its handler no longer than the grace. */
  #mustGo = false;
  /** Set while it keeps its place for a handler that has not returned. */
  #givePlaceUp: (() => void) | undefined;
  #dropDeadline: (() => void) | undefined;
  #cancelGrace: (() => void) | undefined;
  #excusedAt = 0;

  constructor(slot: Slot, policy: JobPolicy, job: ClaimedJob, services: AttemptServices) {
    this.id = slot.id;
    this.worker = slot.worker;
    this.claim = slot.claim;
    this.name = policy.name;
    this.queue = policy.queue;
    this.number = job.attempts;
    this.refs = job.refs;
    this.meta = metaIn(job.trace);
    this.#slot = slot;
    this.#isAwaited = (job.journaled & IS_AWAITED) !== 0;
    this.#policy = policy;
    this.#services = services;
    this.#link = new AttemptLink(this, services, progressFlushMs(policy.timeouts));
    this.#startedAt = this.#link.movedAt;
    this.#span = services.tracing?.startAttempt(this, traceparentIn(job.trace));
  }

  get step(): string | null {
    return this.#link.step;
  }

  /** It has timed out, and stays on record as running because its handler has not returned. */
  get keepsPlace(): boolean {
    return this.#givePlaceUp !== undefined;
  }

  /** On the worker's clock. */
  get hardDeadline(): number {
    return this.#startedAt + this.#policy.timeouts.hardMs;
  }

  start(job: ClaimedJob): void {
    this.#dropDeadline = this.#services.deadlines.add(this);
    if (!(job.journaled & HAS_JOURNAL)) {
      this.#call(job, []);
      return;
    }
    this.#readJournal().then(
      (journal) => {
        if (journal === null) this.fenceOff();
        this.#call(job, journal ?? []);
      },
      (error) =>
        this.#end({ outcome: "failed", failure: describeFailure(error, { secretValues: [], step: null, now: 0 }) }),
    );
  }

  /** No handler can move while the event loop stands still, so its time for progress starts again, but only once. */
  excuseStandstill(now: number): void {
    if (this.#excusedAt <= this.#link.movedAt) this.#excusedAt = now;
  }

  checkDeadlines(now: number): void {
    const movedAt = Math.max(this.#link.movedAt, this.#excusedAt);
    const times = { startedAt: this.#startedAt, movedAt, step: this.step };
    const report = overdueReport(times, this.#policy.timeouts, this.#policy.onStuck, now);
    if (report) this.interrupt(report);
    this.#link.saveNotesIfDue(now, longCallMs(this.#policy.timeouts));
  }

  /** Aborts the handler's signal. The first reason stands, however the handler then ends. */
  interrupt(report: Report | null): void {
    if (this.over || this.#interruption !== undefined) return;
    this.#interruption = report;
    this.#wasKeyed = this.#link.keyed;
    this.#leaveBehindAfter(this.#services.graceMs);
    this.stop.abort(stopReason(report));
    this.#room?.giveUp();
    this.#run?.interrupted?.(report);
  }

  /** The database no longer counts this attempt as running. */
  fenceOff(): void {
    this.#mustGo = true;
    this.interrupt(null);
    this.#givePlaceUp?.();
  }

  /** The worker is stopping. An attempt that has timed out already keeps that outcome. */
  handBack(graceMs: number): void {
    this.interrupt({ outcome: "interrupted" });
    if (!this.over && !this.#mustGo) this.#leaveBehindAfter(graceMs);
    this.#mustGo = true;
    this.#givePlaceUp?.();
  }

  /** Null if the fence refuses it. An attempt that has been interrupted may get an empty one, and calls no handler. */
  async #readJournal(): Promise<readonly JournalEntry[] | null> {
    const { journals, clock } = this.#services;
    const isOver = () => this.over;
    const found = await untilAnswered(() => journals.read(this), isOver);
    if (typeof found !== "number") return found;
    if (this.#interruption !== undefined) return [];
    this.#room = journals.room.reserve(found);
    // The attempt's timeouts are running, and other jobs could use its slot.
    const { hardMs, progressMs } = this.#policy.timeouts;
    const callOff = clock.after(Math.min(ROOM_WAIT_MS, hardMs / 10, progressMs / 4), this.#room.giveUp);
    const granted = await this.#room.granted;
    callOff();
    if (granted) return await untilAnswered(() => journals.readLarge(this), isOver);
    const cause = ownFailure("WaitsForMemory", NO_ROOM, "other", null).error;
    this.interrupt({ outcome: "snoozed", waitMs: NO_ROOM_SNOOZE_MS, cause });
    return [];
  }

  #call({ uuid, input, secrets }: ClaimedJob, journal: readonly JournalEntry[]): void {
    if (this.#interruption !== undefined) {
      this.#end({ outcome: "unstarted" });
      return;
    }
    const { id, worker, claim, name, number, refs, meta } = this;
    const task = { id, worker, claim, uuid, name, number, refs, meta, journal, input: { text: input, secrets } };
    const runner = this.#services.runnerFor(this.#policy);
    this.#run = this.#span ? this.#runWithin(this.#span, runner, task) : runner(task, this.#link, this.stop);
    void this.#run.ended.then((end) => this.#end(end));
  }

  #runWithin(span: OpenSpan, runner: Runner, task: Assignment): Run {
    if (this.#policy.isolation) return runner({ ...task, trace: span.trace }, this.#link, this.stop);
    return span.within(() => runner(task, this.#link, this.stop));
  }

  #leaveBehindAfter(graceMs: number): void {
    this.#cancelGrace?.();
    this.#cancelGrace = this.#services.clock.after(graceMs, () => {
      const run = this.#run;
      run?.kill?.();
      this.#end({ outcome: run ? "interrupted" : "unstarted" }, run !== undefined && !run.kill);
    });
  }

  #end(handlerEnd: HandlerEnd, abandoned = false): void {
    if (this.over) return;
    this.over = true;
    this.#dropDeadline?.();
    this.#cancelGrace?.();
    const end = this.#outcomeOf(handlerEnd);
    const endedAt = this.#services.clock.now();
    const saving = this.#link.close(end);
    const keeping = end && "failure" in end ? this.#keepPlaceIfNeeded(abandoned) : undefined;
    const waiting = keeping ? Promise.all([saving, keeping]) : saving;
    if (waiting) void waiting.then(() => this.#report(end, abandoned, endedAt));
    else this.#report(end, abandoned, endedAt);
  }

  #outcomeOf(handlerEnd: HandlerEnd): HandlerEnd | null {
    const interruption = this.#interruption;
    if (interruption === undefined) return handlerEnd;
    // A job that is handed back before its handler was called has had no effect that could be in doubt.
    if (handlerEnd.outcome === "unstarted" && interruption?.outcome === "interrupted") return handlerEnd;
    // A handler that returns after its signal was aborted may have left its work half done, so that is no success.
    return interruption;
  }

  #keepPlaceIfNeeded(abandoned: boolean): Promise<void> | undefined {
    if (this.#mustGo || !keepsPlace(this.#policy)) return undefined;
    const steps = this.#link.timedOutSteps ?? [];
    // An abandoned handler has had its grace already.
    if (abandoned) return this.#keepPlace([this.#run?.ended, ...steps], 0);
    return steps.length > 0 ? this.#keepPlace(steps, this.#services.graceMs) : undefined;
  }

  /** Resolves once the code has returned, the job has been taken away, or the worker stops. */
  async #keepPlace(code: readonly unknown[], announceAfterMs: number): Promise<void> {
    const { dispatcher, clock } = this.#services;
    const givenUp = new Promise<void>((resolve) => {
      this.#givePlaceUp = resolve;
    });
    dispatcher.setAside(this.#slot);
    const callOff = clock.after(announceAfterMs, () => this.#announceKeptPlace());
    await Promise.race([givenUp, Promise.allSettled(code)]);
    callOff();
    this.#givePlaceUp = undefined;
  }

  #announceKeptPlace(): void {
    const { db, logger } = this.#services;
    const slot = this.#slot;
    logger.warn(attemptFields(this), describeKeptPlace(this.id));
    const note = () =>
      db.write(function* () {
        if ((yield* lockFences([slot]))(slot)) yield* noteKeptPlaces([slot.id]);
      });
    untilAnswered(note, () => !this.keepsPlace).catch((error) =>
      logger.warn(attemptFields(this), `Could not note that job ${this.id} keeps its place: ${messageOf(error)}`),
    );
  }

  #report(end: HandlerEnd | null, abandoned: boolean, endedAt: number): void {
    const { dispatcher, outcomes } = this.#services;
    const slot = this.#slot;
    // A success that travels with the next claim gets no clearing up after it.
    if (end?.outcome === "succeeded" && !end.waited && !this.#isAwaited && !holdsSecrets(this.meta)) {
      const recorded = (accepted: boolean) => this.#finish(end, accepted ? "earlier" : "refused", endedAt);
      dispatcher.succeed({ id: slot.id, worker: slot.worker, claim: slot.claim, result: end.result, slot, recorded });
      return;
    }
    const recorded = (result: Recorded) => {
      dispatcher.release(slot);
      this.#finish(end, result, endedAt);
    };
    const { advanced, keyed, step } = this.#link;
    const conduct = { advanced, keyed: this.#wasKeyed ?? keyed, step };
    if (end) outcomes.report({ fence: slot, report: end, abandoned, conduct, recorded });
    else if (abandoned) recorded("refused");
    else void this.#noteStopped().then(() => recorded("refused"));
  }

  async #noteStopped(): Promise<void> {
    const { db, logger } = this.#services;
    try {
      await db.write(() => noteHandlerStopped(this.#slot));
    } catch (error) {
      logger.warn(
        { jobId: this.id },
        `Job ${this.id} stopped when told to, but still shows as abandoned: ${messageOf(error)}`,
      );
    }
  }

  #finish(end: HandlerEnd | null, recorded: Recorded, endedAt: number): void {
    const { logger, dispatcher, clock, done } = this.#services;
    const ending = typeof recorded === "string" ? null : recorded;
    const ended = (ending?.splits && ending.attempt) || end;
    const outcome = ended && recorded !== "refused" ? ended.outcome : "fenced";
    const error = ending?.attempt?.error ?? (end && "failure" in end ? end.failure.error : null);
    this.#span?.end({ "messaging.jobwarden.outcome": outcome, "messaging.jobwarden.state": ending?.next.state }, error);
    const summary = { outcome, error, next: ending?.next ?? null };
    if (logger !== silentLogger) {
      const offset = dispatcher.now() - clock.now();
      logAttempt(logger, this, { startedAt: this.#startedAt + offset, endedAt: endedAt + offset, ...summary });
    }
    this.#services.observe?.(this, summary);
    this.#room?.leave();
    done(this.#slot);
  }
}

function stopReason(report: Report | null): Error {
  if (report?.outcome === "timed-out") return new DOMException(report.failure.error.message, "TimeoutError");
  if (report?.outcome === "interrupted") return new DOMException("The worker is stopping.", "AbortError");
  const message = report ? "The job has to wait for a person." : "The job was cancelled, restarted or taken over.";
  return new DOMException(message, "AbortError");
}
