import { createHash } from "node:crypto";
import { type Clock, systemClock } from "../../base/clock.js";
import { parseStored } from "../../db/left-out.js";
import type { HandlerTransactions } from "../../db/store.js";
import { configuredAdmission } from "../enqueue/backpressure/limits.js";
import type { QueueAdmission } from "../enqueue/backpressure/options.js";
import { describeFailure } from "../job/failure.js";
import { guardedJob } from "../job/find-job.js";
import type { JobDefinition } from "../job/job-definition.js";
import type { Meta } from "../job/meta.js";
import type { Refs } from "../job/new-job.js";
import { isCautious } from "../job/retry-policy.js";
import type { Settings } from "../settings.js";
import type { Report } from "../settle/ending.js";
import { HandlerCalls } from "./calls/handler-calls.js";
import type { Asker, Assignment, HandlerEnd, HandlerView, Stop, WorkerLink } from "./link.js";
import { askerFor } from "./link.js";
import { LooseCalls } from "./loose-calls.js";
import { currentOrigin, type WatchedCall } from "./origin.js";
import type { JournalEntry } from "./steps/journal.js";
import type { Vault } from "./steps/stored-result.js";
import { WORK_OUTSIDE_STEPS, wentOnAfterSuspension } from "./waits/mistakes.js";
import type { requests } from "./worker-calls.js";

export interface HandlerHost {
  settings: Settings;
  transactions: HandlerTransactions;
  clock?: Clock;
  /** The date, where that is not the machine's. */
  today?(): number;
}

/** A step's failure, as the end of a handler needs it. */
interface Culprit {
  step: { name: string; keyed?: boolean };
  timedOut: boolean;
  replayed?: boolean;
}

/** What the rest of a handler needs to know about its steps. */
export interface StepHistory {
  /** Every step that is under way has read its idempotency key. */
  readonly keyed: boolean;
  /** The step under way that started last. */
  readonly innermost: string | undefined;
  /** The handler has reached a wait that is not finished, and so has caught up with the attempt before it. */
  readonly hasComeBack: boolean;
  /** The step's code has read an idempotency key. */
  noteKeyed(step: string): void;
  readonly failures: {
    find(thrown: unknown): Culprit | undefined;
    culprit(thrown: unknown): Culprit | undefined;
    anyUnsafe(): boolean;
    notesAtEnd(thrown?: unknown): JournalEntry[];
    takeCaught(): JournalEntry[];
    unhealed(): (Culprit & { thrown: unknown }) | undefined;
  };
  /** Whether a checkpoint saved in that step is for the code that is calling. */
  sharesCheckpointOf(step: string): boolean;
  /** Makes the step fail even if its code returns. True if it is too late for that. */
  spoil(step: string, thrown: unknown): boolean;
  /** Whether this was thrown only to keep a step from starting after `ctx.dismiss` or `ctx.snooze`. */
  isHalt(thrown: unknown): boolean;
  /** Throws if the handler has left the path that earlier attempts took. */
  checkPathAtEnd(): void;
}

/** What the rest of a handler needs to know about its waits. */
export interface WaitHistory {
  close(): Promise<void>;
  /** Throws if the handler has never awaited one of them. */
  throwIfForgotten(): void;
}

/** An error that ends the attempt, even if the handler catches it or never sees it. */
export interface Fault {
  thrown: unknown;
  /** What becomes of the job, if the retry policy is not to decide: it goes to a person, or runs again at once. */
  next?: "review" | "again";
  /** What to write to the journal first. */
  notes?: JournalEntry[];
  /** Nobody was waiting for the work that it came from. */
  stray?: boolean;
}

/** What the parts of one running handler share. It stays out of the handler's reach. */
export class RunningHandler implements HandlerView {
  readonly settings: Settings;
  readonly transactions: HandlerTransactions;
  readonly clock: Clock;
  readonly today: () => number;
  readonly vault: Vault;
  /** By `Date`, as the handler sees the time. */
  readonly startedAt = Date.now();
  /** Made with the first step, so that a job without steps pays nothing for them. */
  steps: StepHistory | undefined;
  /** Made with the first step or follow-up. */
  calls: LooseCalls | undefined;
  /** Made with the first wait. */
  waits: WaitHistory | undefined;
  /** Ends the attempt while its handler waits for these steps. */
  suspend: (waits: string[]) => void = noSuspension;
  /** From then on the handler must do nothing more. */
  suspended = false;
  /** Made with the first HTTP call. */
  outgoing: HandlerCalls | undefined;
  /** The first line that it has logged as an error. */
  loggedError: { message: string; step: string | null } | undefined;
  decision: Report | undefined;
  fault: Fault | undefined;
  /** The handler has read the job's own idempotency key outside any step. */
  keyed = false;
  /** How the handler has ended. */
  ended: HandlerEnd["outcome"] | undefined;
  #meta: Meta | undefined;
  #reportedKeyed = false;
  #reported = false;

  constructor(
    host: HandlerHost,
    readonly job: JobDefinition | undefined,
    readonly task: Assignment,
    readonly link: WorkerLink,
    readonly stop: Stop,
  ) {
    this.settings = host.settings;
    this.transactions = host.transactions;
    this.clock = host.clock ?? systemClock;
    this.today = host.today ?? Date.now;
    this.vault = { keyring: host.settings.keyring, secretPaths: job?.policy.secrets ?? [], secretValues: [] };
  }

  /** Asks the worker to carry out one of the engine's requests. */
  get ask(): Asker<typeof requests> {
    return askerFor(this.link);
  }

  get inheritedRefs(): Refs | null {
    return this.task.refs === null ? null : parseStored<Refs>(this.task.refs, "refs");
  }

  get storedMeta(): string {
    return this.task.meta;
  }

  /** What the handler and its middleware get. */
  get meta(): Meta {
    this.#meta ??= {};
    return this.#meta;
  }

  set meta(meta: Meta) {
    this.#meta = meta;
  }

  get secretValues(): readonly string[] {
    return this.vault.secretValues;
  }

  findJob(job: unknown): JobDefinition | Promise<JobDefinition> {
    return guardedJob(job, this.settings, (name) => this.ask("publishedPolicy", name));
  }

  admissionOf(queue: string): QueueAdmission | Promise<QueueAdmission | null> {
    return configuredAdmission(this.settings, queue) ?? this.ask("publishedAdmission", queue);
  }

  trackedCalls(): LooseCalls {
    this.calls ??= new LooseCalls();
    return this.calls;
  }

  track<T>(what: string, run: () => Promise<T>): Promise<T> {
    return this.trackedCalls().track(what, run);
  }

  calling(method: string, origin: string, step: string | undefined): WatchedCall | undefined {
    if (this.ended || !this.settings.outgoingCalls) return undefined;
    this.outgoing ??= new HandlerCalls(this);
    return this.outgoing.start(method, origin, step);
  }

  callingStep(): string | undefined {
    const origin = currentOrigin();
    return origin?.attempt === this ? origin.step : undefined;
  }

  /** As `callingStep`. A limiter that all jobs share calls in another job's async context, which names no step of ours. */
  enqueuingStep(): string | undefined {
    return currentOrigin()?.attempt === this ? this.callingStep() : this.steps?.innermost;
  }

  /** The retry policy lets no effect be repeated without a person. */
  get cautious(): boolean {
    return this.job !== undefined && isCautious(this.job.policy.retry);
  }

  /** A key that is read inside a step vouches for that step alone. */
  noteKeyRead(step = this.callingStep()): void {
    if (step === undefined) this.keyed = true;
    else this.steps?.noteKeyed(step);
    this.reportKeyed();
  }

  /** The first fault stands. The step that is calling fails with it. */
  fail(fault: Fault): void {
    this.fault ??= fault;
    const step = this.callingStep();
    if (step !== undefined) this.steps?.spoil(step, fault.thrown);
  }

  /** For what must not start once the attempt has failed or been told to stop. */
  throwIfOver(): void {
    if (this.suspended) throw wentOnAfterSuspension();
    if (this.fault) throw this.fault.thrown;
    this.stop.throwIfStopped();
  }

  /**
   * Stops a handler that ignores its signal, once another attempt may run beside it. Until then it may save a last
   * checkpoint.
   */
  throwIfAbandoned(): void {
    if (this.link.over && !this.link.keepsPlace) this.stop.throwIfStopped();
  }

  reportKeyed(keyed = this.keyed || this.steps?.keyed === true): void {
    if (keyed !== this.#reportedKeyed && !this.ended) this.link.noteKeyed(keyed);
    this.#reportedKeyed = keyed;
  }

  stray(thrown: unknown, step: string | undefined): void {
    if (thrown === this.stop.reason || this.steps?.isHalt(thrown)) return;
    if (this.ended) {
      this.#strayLate(thrown, step);
      return;
    }
    // A snooze runs the failed step again in any case.
    if (this.decision?.outcome === "snoozed" && this.steps?.failures.find(thrown)) return;
    const recorded = step !== undefined && this.steps?.spoil(step, thrown);
    // A retry would skip a step that is on record as finished, and succeed without the work that has failed.
    if (recorded && !this.fault?.next) this.fault = { thrown, stray: true, next: "review" };
    this.#logStray(thrown, step);
    this.fault ??= { thrown, stray: true };
  }

  /** Tells a person, and leaves the attempt alone. */
  report(thrown: unknown, step?: string): void {
    const error = this.#logStray(thrown, step);
    if (this.#reported) return;
    this.#reported = true;
    const { id: jobId, name, refs } = this.task;
    this.link.strayed({ jobId, name, refs, error });
  }

  #strayLate(thrown: unknown, step: string | undefined): void {
    const willRunAgain = this.ended === "failed" || this.ended === "timed-out" || this.stop.reason !== undefined;
    if (willRunAgain && (step === undefined || !this.steps?.spoil(step, thrown))) this.#logStray(thrown, step);
    else this.report(thrown, step);
  }

  #logStray(thrown: unknown, step: string | undefined) {
    const { secretValues } = this.vault;
    const { error } = describeFailure(thrown, { secretValues, step: step ?? null, now: Date.now() });
    const what = `Work that job ${this.task.id} (${this.task.name}) did not wait for has failed; look for a missing await.`;
    const line = error.type === WORK_OUTSIDE_STEPS ? error.message : `${what} ${error.message}`;
    this.link.log("error", { stack: error.stack ?? undefined }, line);
    return error;
  }
}

function noSuspension(): void {}

/** A UUID made from parts, for services that accept no other form of idempotency key. */
export function derivedKey(...parts: string[]): string {
  const hex = createHash("sha256").update(parts.join("\n")).digest("hex");
  return `${hex.slice(0, 8)}-${hex.slice(8, 12)}-4${hex.slice(13, 16)}-8${hex.slice(17, 20)}-${hex.slice(20, 32)}`;
}
