import { AsyncLocalStorage } from "node:async_hooks";
import { setImmediate } from "node:timers";
import { types } from "node:util";
import type { ClientBase } from "pg";
import type { JobLog, StepContext } from "../../client/job.js";
import { classifyError } from "../../core/classify/classify-error.js";
import { formatDuration } from "../../core/duration.js";
import { JobwardenError, UsageError } from "../../core/errors.js";
import type { JournalEntry, Position, StepRecord } from "../../core/journal.js";
import {
  checkFunction,
  optional,
  readDurationAtLeast,
  readFlag,
  readName,
  readOptions,
  readText,
} from "../../core/options.js";
import { keepStepResult, loadKeptValue, reasonForNoResult } from "../../core/step-result.js";
import type { StoredValue } from "../../core/stored-value.js";
import type { LooseCalls } from "./loose-calls.js";
import type { ProgressTracker } from "./progress.js";
import { derivedKey, type Scope, type StepHistory } from "./scope.js";
import { StepNames } from "./step-names.js";
import { commitStep } from "./transaction-step.js";
import { ReturnedVerdict } from "./verdict.js";

const MAX_STEPS = 10_000;

const callingStep = new AsyncLocalStorage<{ scope: Scope; step: string }>();

interface Step extends StepRecord {
  /** Its name as the handler gave it. */
  given: string;
  timeoutMs: number | null;
  /** Its code has returned. It stays under way until that is on record. */
  ended?: boolean;
}

interface StepFailure {
  step: string;
  thrown: unknown;
  timedOut: boolean;
}

/** The steps of one attempt. */
export class Steps implements StepHistory {
  readonly #scope: Scope;
  readonly #progress: ProgressTracker;
  readonly #log: JobLog;
  readonly #earlier: ReadonlyMap<string, JournalEntry>;
  readonly #calls: LooseCalls;
  readonly #names: StepNames;
  readonly #named = new Map<string, Step>();
  readonly #stepsByOnceKey = new Map<string, string>();
  readonly #underWay = new Set<Step>();
  readonly #failures: StepFailure[] = [];
  readonly #earlierPositions: ReadonlySet<number>;
  #lastPosition = 0;
  #halt: Error | undefined;
  #doubt: StepFailure | undefined;
  /** Holds until another step starts, so that an error which the handler has wrapped still names its step. */
  #justFailed: StepFailure | undefined;

  constructor(scope: Scope, calls: LooseCalls, progress: ProgressTracker, log: JobLog) {
    this.#calls = calls;
    this.#scope = scope;
    this.#progress = progress;
    this.#log = log;
    this.#earlier = new Map(
      scope.task.journal.filter((entry) => entry.kind === "step").map((entry) => [entry.name, entry]),
    );
    this.#names = new StepNames(scope, this.#earlier.keys());
    this.#earlierPositions = new Set([...this.#earlier.values()].map((entry) => entry.position));
  }

  async step<Result>(name: string, run: (step: StepContext) => Result, options: unknown): Promise<Awaited<Result>> {
    const step = this.#declare(name, run, options, ["timeout", "atMostOnce", "onceKey"]);
    return this.#calls.track(`step "${step.name}"`, () => this.#run(step, async (context) => run(context)));
  }

  async transaction<Result>(
    name: string,
    run: (client: ClientBase, step: StepContext) => Result,
    options: unknown,
  ): Promise<Awaited<Result>> {
    const step = this.#declare(name, run, options, ["timeout"]);
    const startedBefore = this.#earlier.has(step.name);
    const commit = (context: StepContext) =>
      commitStep(this.#scope, { step, context, startedBefore, body: async (client) => run(client, context) });
    return this.#calls.track(`step "${step.name}"`, () => this.#run(step, commit));
  }

  caller(): string | undefined {
    const calling = callingStep.getStore();
    return calling?.scope === this.#scope ? calling.step : undefined;
  }

  /** Otherwise a second loop would start at the row where the first one ended, and skip its work without a trace. */
  sharesCheckpointOf(step: string): boolean {
    if (this.#earlier.get(step)?.value || this.#named.get(step)?.ended) return false;
    const caller = this.caller();
    return caller === undefined || this.#isWithin(caller, step);
  }

  throwIfInDoubt(): void {
    if (this.#doubt) throw this.#doubt.thrown;
  }

  isHalt(thrown: unknown): boolean {
    return this.#halt !== undefined && thrown === this.#halt;
  }

  culprit(thrown: unknown): StepFailure | undefined {
    return this.#failures.findLast((failure) => failure.thrown === thrown) ?? this.#justFailed;
  }

  #declare(
    name: unknown,
    run: unknown,
    options: unknown,
    known: readonly ("timeout" | "atMostOnce" | "onceKey")[],
  ): Step {
    const givenName = readName(name, "A step's name");
    const stepName = this.#names.recorded(givenName);
    const what = `Step "${stepName}"`;
    checkFunction(run, `${what}: the second argument`);
    const given = readOptions(options, what, known);
    if (this.#named.has(stepName)) {
      throw new UsageError(
        `${what} is used twice in one run, and a retry could not tell the two apart. Give each its own name.`,
      );
    }
    if (this.#named.size >= MAX_STEPS) {
      throw new UsageError(
        `A job can have at most ${MAX_STEPS.toLocaleString("en")} steps. For a long loop, use a checkpoint.`,
      );
    }
    const onceKey = optional(given.onceKey, (key) => readText(key, `${what}: onceKey`, 512));
    const twin = onceKey === null ? undefined : this.#stepsByOnceKey.get(onceKey);
    if (twin !== undefined) {
      throw new UsageError(`${what} has the same onceKey as "${twin}", so it would never run. Give each its own key.`);
    }
    if (onceKey !== null) this.#stepsByOnceKey.set(onceKey, stepName);
    const step: Step = {
      name: stepName,
      given: givenName,
      parent: this.caller() ?? null,
      position: this.#earlier.get(stepName)?.position ?? this.#freePosition(),
      atMostOnce: readFlag(given.atMostOnce, `${what}: atMostOnce`),
      onceKey,
      timeoutMs: optional(given.timeout, (timeout) => readDurationAtLeast(timeout, `${what}: timeout`, 1)),
    };
    this.#named.set(stepName, step);
    return step;
  }

  #isWithin(inner: string | null, outer: string): boolean {
    return inner !== null && (inner === outer || this.#isWithin(this.#named.get(inner)?.parent ?? null, outer));
  }

  /** A retry does not reach the steps inside a finished one, so counting its calls would change the order. */
  #freePosition(): number {
    do this.#lastPosition++;
    while (this.#earlierPositions.has(this.#lastPosition));
    return this.#lastPosition;
  }

  async #run<Result>(step: Step, run: (context: StepContext) => Promise<Result>): Promise<Awaited<Result>> {
    const { link, stop, vault, task, verdict, settings } = this.#scope;
    const replay = (value: StoredValue) =>
      loadKeptValue(value, vault, { jobId: task.id, step: step.name }) as Awaited<Result>;
    const finished = this.#earlier.get(step.name)?.value;
    this.#justFailed = undefined;
    if (finished) return replay(finished);
    // Going on would build on an effect that may not exist, or repeat it under another name.
    if (this.#doubt) throw this.#doubt.thrown;
    stop.throwIfStopped();
    if (verdict) {
      this.#halt ??= new UsageError(`Step "${step.name}" does not start, because the job was ${verdict.outcome}.`);
      throw this.#halt;
    }
    if (this.#calls.closed)
      throw new UsageError(`Step "${step.name}" was called after its handler ended. Await ctx.step.`);

    this.#progress.dropCountsOfEndedSteps([...this.#underWay].map(({ name }) => name));
    this.#underWay.add(step);
    try {
      const reused = await link.startStep(step, this.#progress.atStep(step.name));
      if (reused) return replay(reused);
      const result = await (settings.tracing?.step(step.name, vault.secretValues, () => this.#call(step, run)) ??
        this.#call(step, run));
      // A step that hands on ctx.snooze has not done its work, and runs again next time.
      const value = ReturnedVerdict.reportOf(result) ? null : keepStepResult(result, step.name, vault);
      const noResult = value && reasonForNoResult(value);
      if (noResult)
        this.#log.warn({ step: step.name }, `${noResult} The step counts as done, but a retry cannot use its result.`);
      step.ended = true;
      await link.endStep(step, this.#position(), value);
      return result;
    } finally {
      this.#underWay.delete(step);
      // An attempt that ends over this step's error stays at the step. One that goes on has left it.
      if (!step.ended) {
        setImmediate(() => {
          if (!this.#calls.closed && !stop.reason) link.moved(this.#position(), null);
        });
      }
    }
  }

  async #call<Result>(step: Step, run: (context: StepContext) => Promise<Result>): Promise<Awaited<Result>> {
    const scope = this.#scope;
    const { task, stop } = scope;
    const { name, onceKey, timeoutMs } = step;
    const timeout = new AbortController();
    const context: StepContext = {
      signal: timeoutMs === null ? stop.signal : AbortSignal.any([stop.signal, timeout.signal]),
      idempotencyKey:
        onceKey === null ? derivedKey(task.uuid, step.given) : derivedKey("once", scope.settings.environment, onceKey),
    };
    let cancelTimer: (() => void) | undefined;
    const callOffGuard = timeoutMs === null ? undefined : scope.link.guardStep?.(name, timeoutMs);
    let called = false;
    try {
      stop.throwIfStopped();
      called = true;
      const result = await new Promise<Result>((resolve, reject) => {
        if (timeoutMs !== null) {
          cancelTimer = scope.clock.after(timeoutMs, () => {
            const error = new DOMException(
              `Step "${name}" ran past its timeout of ${formatDuration(timeoutMs)}.`,
              "TimeoutError",
            );
            reject(error);
            timeout.abort(error);
          });
        }
        callingStep.run({ scope, step: name }, run, context).then(resolve, reject);
      });
      // Code that watches its signal returns early, with its work half done.
      stop.throwIfStopped();
      return result;
    } catch (thrown) {
      await this.#fail(step, { step: name, thrown, timedOut: timeout.signal.aborted }, called);
      throw thrown;
    } finally {
      cancelTimer?.();
      callOffGuard?.();
    }
  }

  async #fail(step: Step, failure: StepFailure, called: boolean): Promise<void> {
    const { link, stop } = this.#scope;
    // An inner step's refusal says nothing about what this one did before it.
    const innerFailed = this.#failures.some((other) => this.#isWithin(other.step, step.name));
    this.#failures.push(failure);
    this.#justFailed = failure;
    const unknown = () => innerFailed || stop.reason !== undefined || mayHaveHadEffect(failure.thrown);
    if (step.atMostOnce && called && unknown()) this.#doubt ??= failure;
    else if (step.atMostOnce || step.onceKey !== null) await link.endStep(step, this.#progress.atStep(step.name), null);
  }

  #position(): Position {
    return this.#progress.atStep([...this.#underWay].findLast((step) => !step.ended)?.name ?? null);
  }
}

/** One of our own errors, such as a refused ctx.enqueue, says nothing about the call that the step made before it. */
function mayHaveHadEffect(thrown: unknown): boolean {
  return (types.isNativeError(thrown) && thrown instanceof JobwardenError) || classifyError(thrown, 0).effectUnknown;
}
