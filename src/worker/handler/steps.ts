import { AsyncLocalStorage } from "node:async_hooks";
import type { ClientBase } from "pg";
import type { JobLog, StepContext } from "../../client/job.js";
import { formatDuration } from "../../core/duration.js";
import { UsageError } from "../../core/errors.js";
import { describeFailure } from "../../core/failure.js";
import { type JournalEntry, type Position, type StepRecord, stepEntry } from "../../core/journal.js";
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
import { writeJournal } from "../../store/journal.js";
import { after } from "../loop.js";
import type { ProgressTracker } from "./progress.js";
import { derivedKey, type Scope, type StepHistory } from "./scope.js";
import { ReturnedVerdict } from "./verdict.js";

const MAX_STEPS = 10_000;

const callingStep = new AsyncLocalStorage<{ scope: Scope; step: string }>();

interface Step extends StepRecord {
  timeoutMs: number | null;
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
  readonly #named = new Set<string>();
  readonly #underWay = new Set<Step>();
  readonly #failures: StepFailure[] = [];
  #doubt: StepFailure | undefined;
  /** Holds until another step starts, so that an error which the handler has wrapped still names its step. */
  #justFailed: StepFailure | undefined;

  constructor(scope: Scope, progress: ProgressTracker, log: JobLog) {
    this.#scope = scope;
    this.#progress = progress;
    this.#log = log;
    this.#earlier = new Map(
      scope.task.journal.filter((entry) => entry.kind === "step").map((entry) => [entry.name, entry]),
    );
  }

  async step<Result>(name: string, run: (step: StepContext) => Result, options: unknown): Promise<Awaited<Result>> {
    return this.#run(this.#declare(name, run, options, ["timeout", "atMostOnce", "onceKey"]), async (context) =>
      run(context),
    );
  }

  async transaction<Result>(
    name: string,
    run: (client: ClientBase, step: StepContext) => Result,
    options: unknown,
  ): Promise<Awaited<Result>> {
    const step = this.#declare(name, run, options, ["timeout"]);
    const { transactions, task, vault } = this.#scope;
    return this.#run(step, (context) =>
      transactions.transact({
        label: `jobwarden ${context.idempotencyKey}`,
        evictEarlier: this.#earlier.has(name),
        signal: context.signal,
        body: async (client) => run(client, context),
        *record(result) {
          const entries = ReturnedVerdict.reportOf(result)
            ? []
            : [stepEntry(step, keepStepResult(result, name, vault))];
          const [held] = yield* writeJournal([{ fence: task, ageMs: 0, position: null, entries }]);
          if (!held)
            throw new DOMException(
              "The job was cancelled or taken over, so its writes were rolled back.",
              "AbortError",
            );
        },
      }),
    );
  }

  caller(): string | undefined {
    const calling = callingStep.getStore();
    return calling?.scope === this.#scope ? calling.step : undefined;
  }

  throwIfInDoubt(): void {
    if (this.#doubt) throw this.#doubt.thrown;
    const open = [...this.#underWay].find((step) => step.atMostOnce);
    if (open) throw new UsageError(`The handler returned while step "${open.name}" was still running. Await ctx.step.`);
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
    const stepName = readName(name, "A step's name");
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
    return {
      name: stepName,
      position: this.#named.add(stepName).size,
      atMostOnce: readFlag(given.atMostOnce, `${what}: atMostOnce`),
      onceKey: optional(given.onceKey, (key) => readText(key, `${what}: onceKey`, 512)),
      timeoutMs: optional(given.timeout, (timeout) => readDurationAtLeast(timeout, `${what}: timeout`, 1)),
    };
  }

  async #run<Result>(step: Step, run: (context: StepContext) => Promise<Result>): Promise<Awaited<Result>> {
    const { link, stop, vault } = this.#scope;
    const replay = (value: StoredValue) => loadKeptValue(value, vault) as Awaited<Result>;
    const finished = this.#earlier.get(step.name)?.value;
    if (finished) return replay(finished);
    // Going on would build on an effect that may not exist, or repeat it under another name.
    if (this.#doubt) throw this.#doubt.thrown;
    stop.throwIfStopped();

    this.#justFailed = undefined;
    this.#underWay.add(step);
    try {
      const reused = await link.startStep(step, this.#progress.atStep(step.name));
      if (reused) return replay(reused);
      const result = await this.#call(step, run);
      // A step that hands on ctx.snooze has not done its work, and runs again next time.
      const value = ReturnedVerdict.reportOf(result) ? null : keepStepResult(result, step.name, vault);
      const noResult = value && reasonForNoResult(value);
      if (noResult)
        this.#log.warn({ step: step.name }, `${noResult} The step counts as done, but a retry cannot use its result.`);
      await link.endStep(step, this.#leave(step), value);
      return result;
    } finally {
      this.#leave(step);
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
        onceKey === null ? derivedKey(task.uuid, name) : derivedKey("once", scope.settings.environment, onceKey),
    };
    let cancelTimer: (() => void) | undefined;
    let called = false;
    try {
      stop.throwIfStopped();
      called = true;
      const result = await new Promise<Result>((resolve, reject) => {
        if (timeoutMs !== null) {
          cancelTimer = after(timeoutMs, () => {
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
    }
  }

  async #fail(step: Step, failure: StepFailure, called: boolean): Promise<void> {
    const { link, stop } = this.#scope;
    this.#failures.push(failure);
    this.#justFailed = failure;
    const unknown = () =>
      stop.reason !== undefined ||
      describeFailure(failure.thrown, { secretValues: [], step: null, now: 0 }).effectUnknown;
    if (step.atMostOnce && called && unknown()) this.#doubt ??= failure;
    else if (step.atMostOnce || step.onceKey !== null) await link.endStep(step, this.#progress.atStep(step.name), null);
  }

  #leave(step: Step): Position {
    this.#underWay.delete(step);
    return this.#progress.atStep([...this.#underWay].at(-1)?.name ?? null);
  }
}
