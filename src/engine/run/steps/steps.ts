import { setImmediate } from "node:timers";
import { UsageError } from "../../../base/errors.js";
import { checkFunction, readName } from "../../../base/options.js";
import type { StoredValue } from "../../../base/values/stored-value.js";
import type { JobLog } from "../../job/job.js";
import type { WaitKind } from "../../wait/wait.js";
import type { LooseCalls } from "../loose-calls.js";
import type { ProgressTracker } from "../progress.js";
import { ReturnedDecision } from "../returned.js";
import { derivedKey, type RunningHandler, type StepHistory } from "../running-handler.js";
import { describeChange, WaitFailure } from "../waits/outcomes.js";
import { callStep, type StepCode } from "./call-step.js";
import { codeStamps } from "./code-stamp.js";
import { type StepFailure, StepFailures } from "./failures.js";
import { type JournalEntry, noteOn, type Position, stepEntry } from "./journal.js";
import type { ReadEntry } from "./journal-reads.js";
import { metIn, recall } from "./met.js";
import {
  describeBypass,
  describeSkippedWait,
  isOpenWait,
  lastOrderOf,
  loopOf,
  OpenFailures,
  RecordedPath,
  trailOf,
  waitsLeftAt,
} from "./path.js";
import { lostKindOf, ReplayOrder, stepResults } from "./results.js";
import { readStepOptions, recordOf, type Step, type StepKind, stepNames, withEnclosing } from "./step.js";
import { keepStepResult, reasonForNoResult } from "./stored-result.js";
import { UnreadResults } from "./unread-results.js";

export const MAX_STEPS = 10_000;
/** Of a job that waits. They include those that a checkpoint has left behind. */
export const MAX_STEPS_ON_RECORD = 50_000;

type FinishedEntry = ReadEntry & { value: StoredValue };

/** What a handler passes to `ctx.step` or `ctx.transaction`. */
interface StepCall {
  kind: StepKind;
  name: unknown;
  run: unknown;
  options: unknown;
  /** The function that the handler has called. */
  callee: (...args: never[]) => unknown;
}

/** The steps of one attempt: which are replayed, which run, and where the job must stop for a person. */
export class Steps implements StepHistory {
  readonly failures: StepFailures;
  hasComeBack = false;
  readonly #handler: RunningHandler;
  readonly #progress: ProgressTracker;
  readonly #log: JobLog;
  readonly #calls: LooseCalls;
  readonly #stamps: ReturnType<typeof codeStamps>;
  readonly #path: RecordedPath;
  readonly #names: ReturnType<typeof stepNames>;
  readonly #results: ReturnType<typeof stepResults>;
  readonly #replays = new ReplayOrder();
  readonly #openFailures = new OpenFailures();
  readonly #named = new Map<string, Step>();
  readonly #stepsByOnceKey = new Map<string, string>();
  readonly #underWay = new Set<Step>();
  readonly #earlierPositions: ReadonlySet<number>;
  readonly #unread: UnreadResults;
  #lastPosition = 0;
  #lastOrder: number;
  #halt: Error | undefined;

  constructor(handler: RunningHandler, progress: ProgressTracker, log: JobLog) {
    const { task } = handler;
    this.#calls = handler.trackedCalls();
    this.#handler = handler;
    this.#progress = progress;
    this.#log = log;
    this.#stamps = codeStamps(handler);
    this.#path = new RecordedPath(task.journal, this.#stamps.hasChanged);
    this.#names = stepNames(handler, this.#path.steps);
    this.#results = stepResults(handler);
    this.failures = new StepFailures(handler);
    this.#earlierPositions = new Set([...this.#path.steps.values()].map((entry) => entry.position));
    this.#lastOrder = lastOrderOf(task.journal);
    this.#unread = new UnreadResults(task.journal, (steps) => handler.ask("results", steps));
  }

  async call(call: StepCall): Promise<unknown> {
    this.#handler.throwIfAbandoned();
    const step = this.#declare(call);
    return this.#calls.track(`step "${step.name}"`, () => this.#resume(step, call.run as StepCode));
  }

  /** A wait is a step with no code. `waits/waits.ts` takes it through the calls that follow. */
  declareWait(
    name: unknown,
    { kind, formerly, inputs }: { kind: WaitKind; formerly: string[]; inputs?: string },
    callee: StepCall["callee"],
  ): Step {
    this.#handler.throwIfAbandoned();
    const outer = this.#handler.callingStep();
    if (outer !== undefined) {
      throw new UsageError(
        `The wait "${String(name)}" is inside the step "${outer}", and a step cannot be suspended half done. Move it out of the step.`,
      );
    }
    const step = this.#declare({ kind: "step", name, run: callee, options: { formerly }, callee });
    const earlier = this.#path.steps.get(step.name);
    if (!earlier && this.#path.steps.size >= MAX_STEPS_ON_RECORD) {
      throw new UsageError(
        `"${step.name}" cannot wait, since the job has ${MAX_STEPS_ON_RECORD.toLocaleString("en")} steps on record, and each resume reads them all. ` +
          "Let a long loop go on in a new job, with ctx.enqueue.",
      );
    }
    this.hasComeBack ||= isOpenWait(earlier);
    Object.assign(step.trail, { wait: kind, begun: trailOf(earlier).begun, inputs });
    const change = earlier && describeChange(step, earlier);
    if (change) throw new WaitFailure("WaitChanged", change, step.name);
    this.failures.forgetLatest();
    return step;
  }

  /** The wait's entry, if an earlier attempt has finished it. */
  finishedWait(step: Step): FinishedEntry | undefined {
    const earlier = this.#path.steps.get(step.name);
    return earlier?.value ? (earlier as FinishedEntry) : undefined;
  }

  /** Calls `give` in the wait's turn. No later outcome overtakes it, however long its schema takes. */
  replayWait<T>(finished: FinishedEntry, give: () => Promise<T>): Promise<T> {
    return this.#replays.turnWith(trailOf(finished).order ?? this.#lastOrder + 1, give);
  }

  /** The same, once the handler has had all that is on record, and the waits that ended before this time. */
  afterReplays<T>(time: number, give: () => Promise<T>): Promise<T> {
    return this.#replays.turnWith(this.#lastOrder + 2 + time, give);
  }

  /** Resolves to what must be written with the wait's start. */
  async beginWait(step: Step): Promise<{ position: Position; notes: JournalEntry[] }> {
    this.#refuseLateStart(step);
    if (this.#path.steps.size > 0) await this.#replays.drained();
    this.#handler.throwIfOver();
    const [bypassed] = this.#path.steps.has(step.name) ? [] : this.#path.bypassed();
    if (bypassed) this.#stopForReview("PathChanged", describeBypass(bypassed, step.name), step);
    // Otherwise a name that changes at each resume would repeat its call without end.
    const left = this.hasComeBack ? [] : waitsLeftAt(this.#handler.task.journal);
    const skipped = left.find((entry) => trailOf(entry).loop === step.loop);
    if (skipped) this.#stopForReview("PathChanged", describeSkippedWait(skipped.name, step.name), step, left);
    this.hasComeBack = true;
    step.trail.begun = this.#lastOrder;
    return { position: this.#progress.atStep(step.name), notes: this.failures.notesAtStartOf(step) };
  }

  endWait(step: Step, value: StoredValue): Promise<void> {
    step.trail.order = ++this.#lastOrder;
    step.ended = true;
    return this.#recordEnd(step, value);
  }

  resultOf(step: Step, { value }: Pick<FinishedEntry, "value">): unknown {
    return this.#results.load(step, value);
  }

  /** Otherwise a second loop would start at the row where the first one ended, and skip its work without a trace. */
  sharesCheckpointOf(step: string): boolean {
    if (this.#hasEnded(step)) return false;
    const caller = this.#caller();
    return caller === undefined || withEnclosing(caller).some(({ name }) => name === step);
  }

  get keyed(): boolean {
    return this.#underWay.size > 0 && [...this.#underWay].every((step) => step.keyed) && !this.failures.anyUnsafe();
  }

  get innermost(): string | undefined {
    return [...this.#underWay].findLast((step) => !step.ended)?.name;
  }

  noteKeyed(name: string): void {
    const step = this.#named.get(name);
    if (step) step.keyed = true;
  }

  spoil(name: string, thrown: unknown): boolean {
    const step = this.#named.get(name);
    for (const each of withEnclosing(step)) each.spoiled ??= { thrown };
    return step?.ended === true;
  }

  isHalt(thrown: unknown): boolean {
    return this.#halt !== undefined && thrown === this.#halt;
  }

  checkPathAtEnd(): void {
    const bypassed = this.#path.bypassed().find(({ leader }) => leader !== null);
    if (bypassed) this.#stopForReview("PathChanged", describeBypass(bypassed, null), null);
  }

  #recordEnd(step: Step, value: StoredValue | null): Promise<void> {
    return this.#handler.ask("endStep", recordOf(step), this.#position(), value);
  }

  #caller(): Step | undefined {
    const name = this.#handler.callingStep();
    return name === undefined ? undefined : this.#named.get(name);
  }

  #hasEnded(name: string): boolean {
    const step = this.#named.get(name);
    return step && this.#underWay.has(step)
      ? step.ended === true
      : Boolean(step?.ended || this.#path.steps.get(name)?.value);
  }

  #declare({ kind, name: givenName, run, options, callee }: StepCall): Step {
    const present = readName(givenName, "A step's name");
    const what = `Step "${this.#names.recorded(present)}"`;
    checkFunction(run, `${what}: the second argument`);
    const settings = readStepOptions(options, kind, what);
    const given = this.#names.choose(present, settings.formerly);
    const name = this.#names.recorded(given);
    if (this.#named.has(name)) {
      throw new UsageError(
        `${what} is used twice in one run, and a retry could not tell the two apart. Give each its own name.`,
      );
    }
    if (this.#named.size >= MAX_STEPS) {
      throw new UsageError(
        `A job can have at most ${MAX_STEPS.toLocaleString("en")} steps. For a long loop, use a checkpoint.`,
      );
    }
    const { onceKey } = settings;
    const twin = onceKey === null ? undefined : this.#stepsByOnceKey.get(onceKey);
    if (twin !== undefined) {
      throw new UsageError(`${what} has the same onceKey as "${twin}", so it would never run. Give each its own key.`);
    }
    if (onceKey !== null) this.#stepsByOnceKey.set(onceKey, name);
    const earlier = this.#path.steps.get(name);
    const text = String(run);
    const [loop, parent] = [loopOf(present, text), this.#caller()];
    const enclosing = withEnclosing(parent);
    const beside = [...this.#underWay].findLast((other) => other.loop !== loop && !enclosing.includes(other));
    const step: Step = {
      ...settings,
      kind,
      name,
      given,
      loop,
      parent,
      formerly: [present, ...settings.formerly].map((each) => this.#names.recorded(each)),
      position: earlier?.position ?? this.#freePosition(),
      trail: {
        // A stack trace is the dearest part of a replay, and a finished step keeps the trail that it has.
        code: earlier?.value ? trailOf(earlier).code : this.#stamps.ofCaller(callee, run === callee ? null : text),
        loop,
        after: this.#openFailures.start({ name, loop }),
        beside: beside?.name,
        takenKey: trailOf(earlier).takenKey,
      },
    };
    // A person has said that this step is to run although another has used its key, so it gets a key of its own.
    if (onceKey !== null && step.trail.takenKey === derivedKey(onceKey)) step.onceKey = `${onceKey}\n${given}`;
    this.#named.set(name, step);
    for (const each of step.formerly) this.#path.reach(each);
    return step;
  }

  /** A retry does not reach the steps inside a finished one, so counting its calls would change the order. */
  #freePosition(): number {
    do this.#lastPosition++;
    while (this.#earlierPositions.has(this.#lastPosition));
    return this.#lastPosition;
  }

  /** Gives back what the journal has of the step, or else runs it. */
  async #resume(step: Step, code: StepCode): Promise<unknown> {
    const earlier = this.#path.steps.get(step.name);
    const retried = this.failures.retriedBy(step);
    this.failures.forgetLatest();
    if (earlier?.value && !this.#results.mustRunAgain(step, earlier)) {
      const value = await this.#resultInTurn(earlier as FinishedEntry, trailOf(earlier).order ?? 0);
      this.#path.expectFollowers(step.name, "after");
      this.#path.expectFollowers(step.name, "beside");
      recall(this.#handler, trailOf(earlier).met);
      this.failures.heal(step, retried);
      return this.#results.load(step, value, earlier);
    }
    const failure = earlier?.value ? undefined : this.failures.replayOf(step);
    if (failure) {
      await this.#replays.turn(failure.order);
      this.#path.expectFollowers(step.name, "after");
      recall(this.#handler, failure.met);
      this.#noteFailure(failure);
      throw failure.thrown;
    }
    this.#refuseLateStart(step);
    if (this.#path.steps.size > 0) await this.#replays.drained();
    this.#handler.throwIfOver();
    // Whether a plain step heals shows only by running it. A guarded one is not run once it has been made up for.
    const guarded = !earlier?.value && (step.atMostOnce || this.#handler.cautious);
    if (guarded) this.#path.expectFollowers(step.name, "after");
    const bypassed = this.#path.bypassed().find(({ leader }) => !earlier || (guarded && leader === step.name));
    if (bypassed) this.#stopForReview("PathChanged", describeBypass(bypassed, step.name), step);
    const result = await this.#run(step, code);
    this.#path.expectFollowers(step.name, "after");
    this.failures.heal(step, retried);
    return result;
  }

  async #resultInTurn({ name, value, unreadBytes }: FinishedEntry, order: number): Promise<StoredValue> {
    if (!unreadBytes) {
      await this.#replays.turn(order);
      return value;
    }
    try {
      return await this.#replays.turnWith(order, () => this.#unread.take(name));
    } catch (thrown) {
      // The step has finished, so a handler that catches this must not go on as if it had failed.
      this.#handler.fail({ thrown });
      throw thrown;
    }
  }

  #refuseLateStart({ name }: Step): void {
    const { decision } = this.#handler;
    this.#handler.throwIfOver();
    if (decision) {
      this.#halt ??= new UsageError(`Step "${name}" does not start, because the job was ${decision.outcome}.`);
      throw this.#halt;
    }
    if (this.#calls.closed) throw new UsageError(`Step "${name}" was called after its handler ended. Await ctx.step.`);
  }

  async #run(step: Step, code: StepCode): Promise<unknown> {
    const handler = this.#handler;
    const { link, ask, stop, vault, settings } = handler;
    this.#progress.dropCountsOfEndedSteps([...this.#underWay].map(({ name }) => name));
    this.#underWay.add(step);
    handler.reportKeyed();
    try {
      const notes = this.failures.notesAtStartOf(step);
      const start = await ask("startStep", recordOf(step), this.#progress.atStep(step.name), notes);
      if (start.action === "reuse") return this.#results.load(step, start.value);
      if (start.action === "taken") this.#stopForTakenKey(step, start);
      const call = () =>
        callStep(handler, step, code, {
          startedBefore: this.#path.steps.has(step.name),
          keep: (result) => this.#keep(step, result),
          failed: (thrown, timedOut, called) =>
            this.#fail({ step, thrown, timedOut, order: ++this.#lastOrder, met: this.#metIn(step) }, called),
        });
      const { result, value } = await (settings.tracing?.step(step.name, vault.secretValues, call) ?? call());
      step.ended = true;
      // A step that has run only for its result is on record already.
      if (this.#path.steps.get(step.name)?.value) link.moved(this.#position(), null);
      else await this.#recordEnd(step, value);
      return result;
    } finally {
      this.#underWay.delete(step);
      handler.reportKeyed();
      // An attempt that ends over this step's error stays at the step. One that goes on has left it.
      if (!step.ended) {
        setImmediate(() => {
          if (!this.#calls.closed && !stop.reason) link.moved(this.#position(), null);
        });
      }
    }
  }

  /** Null for a step that hands on ctx.snooze, which has not done its work and runs again next time. */
  #keep(step: Step, result: unknown): StoredValue | null {
    const decision = ReturnedDecision.reportOf(result);
    if (decision?.outcome === "snoozed") step.trail.snoozed = true;
    if (decision) return null;
    const value = keepStepResult(result, step.name, this.#handler.vault);
    const reason = reasonForNoResult(value);
    step.trail.order = ++this.#lastOrder;
    step.trail.met = this.#metIn(step);
    if (reason === null) return value;
    step.trail.lost = lostKindOf(result);
    this.#log.warn({ step: step.name }, `${reason} The step counts as done, but a retry cannot use all of its result.`);
    return value;
  }

  #metIn(step: Step): StepFailure["met"] {
    return metIn(this.#handler, (name) => withEnclosing(this.#named.get(name)).includes(step));
  }

  #noteFailure(failure: StepFailure): void {
    this.failures.add(failure);
    this.#openFailures.add(failure.step);
  }

  async #fail(failure: StepFailure, called: boolean): Promise<void> {
    const { ask, stop } = this.#handler;
    const { step, thrown } = failure;
    this.#noteFailure(failure);
    // Catching the error does not make the effect known. Going on would build on it, or repeat it under another name.
    if (step.atMostOnce && called && (stop.reason || this.failures.leavesDoubt(step, thrown))) {
      this.#handler.fail({ thrown });
    } else if (step.atMostOnce || step.onceKey !== null) {
      await ask("endStep", recordOf(step), this.#progress.atStep(step.name), null);
    }
  }

  #stopForTakenKey(step: Step, by: { jobId: string; step: string }): never {
    step.trail.takenKey = derivedKey(step.onceKey ?? "");
    const message =
      `The onceKey of "${step.name}" has been used by the step "${by.step}" of job ${by.jobId}, so "${step.name}" has not started. ` +
      'Name the action in each key, as in "refund:1042". If it is one step that was renamed, give it formerly.';
    return this.#stopForReview("OnceKeyTaken", message, step);
  }

  /** The step goes on record as in doubt, so a person can mark it done or let it run. The question is asked once. */
  #stopForReview(type: string, message: string, step: Step | null, skipped: readonly JournalEntry[] = []): never {
    const thrown = Object.assign(new Error(message), { name: type });
    const bypassed = this.#path.bypassed().map((each) => this.#path.steps.get(each.step) as JournalEntry);
    const notes = [...bypassed, ...skipped].map((entry) => noteOn("excused", entry));
    if (step) notes.push(stepEntry({ ...recordOf(step), atMostOnce: true }, null));
    this.#handler.fail({ thrown, next: "review", notes });
    throw thrown;
  }

  #position(): Position {
    return this.#progress.atStep(this.innermost ?? null);
  }
}
