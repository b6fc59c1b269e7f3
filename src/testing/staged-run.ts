import { AsyncLocalStorage } from "node:async_hooks";
import type { Clock } from "../base/clock.js";
import type { JobContext, StepContext } from "../engine/job/job.js";
import type { JobDefinition } from "../engine/job/job-definition.js";
import type { FakeClock } from "./fake-clock.js";
import type { Fault, Point } from "./faults.js";

interface Stage {
  clock: FakeClock;
  /** Uses up the fault that waits for this job at that point. */
  faultAt(step: string | null, point: Point): Fault | undefined;
  /** The handler has done something, or has begun to wait. */
  stirred(): void;
  /** An injected crash has struck. */
  crashed(): void;
  stepEnded(step: string): void;
}

const callingStep = new AsyncLocalStorage<string>();

const forever = () => new Promise<never>(() => {});

/** One handler as a test sees it: it meets the injected faults, and shows whether only time can move it on. */
export class StagedRun {
  /** The steps that it has called. */
  readonly steps: string[] = [];
  /** It has given no sign for so long, in real time, that it is taken to hang. */
  silent = false;
  readonly #stage: Stage;
  readonly #death = new AbortController();
  /** The steps under way, each with the step that has called it. */
  readonly #open = new Map<string, string | undefined>();
  readonly #naps = new Set<() => void>();
  #waits = 0;

  constructor(stage: Stage) {
    this.#stage = stage;
  }

  get died(): AbortSignal {
    return this.#death.signal;
  }

  /** Of steps that run side by side, each has to wait. One that calls others waits through them. */
  get waitsForTime(): boolean {
    const callers = new Set(this.#open.values());
    const branches = [...this.#open.keys()].filter((step) => !callers.has(step)).length;
    return this.silent || this.#waits >= Math.max(branches, 1);
  }

  readonly clock: Clock = {
    now: () => this.#stage.clock.now(),
    after: (ms, fire) => this.#stage.clock.after(ms, () => this.died.aborted || fire()),
    sleep: (ms) => this.#wait(this.#nap(ms)),
  };

  /** The engine sleeps only between two looks at something, such as a `onceKey` that another job may just have freed. */
  lookAgain(): void {
    for (const wake of this.#naps) wake();
  }

  /** From here on no step of it starts or ends, and none of its timers fires. */
  die(): void {
    this.#death.abort();
  }

  /** The promise's outcome, unless the run has died by then: a dead process runs no `catch` and no `finally`. */
  whileAlive<T>(promise: Promise<T>): Promise<T> {
    return promise.finally(() => (this.died.aborted ? forever() : undefined));
  }

  /** The job with its handlers under this run's watch. */
  staged(job: JobDefinition): JobDefinition {
    return { ...job, run: job.run && this.#handler(job.run), onDead: job.onDead && this.#handler(job.onDead) };
  }

  #handler<Context extends JobContext>(handler: (input: unknown, ctx: Context) => unknown) {
    const staged = (input: unknown, ctx: Context) => this.#perform(null, ctx, () => handler(input, this.#context(ctx)));
    return withTextOf(handler, staged);
  }

  #context<Context extends JobContext>(ctx: Context): Context {
    return new Proxy(ctx, {
      get: (_, key) => {
        if (key === "step") return this.#stepper(ctx.step);
        return key === "transaction" ? this.#stepper(ctx.transaction) : Reflect.get(ctx, key);
      },
    });
  }

  #stepper(start: (name: string, code: never, options?: never) => Promise<unknown>) {
    return async (name: string, code: unknown, options?: never): Promise<unknown> => {
      if (this.died.aborted) return forever();
      // The engine refuses it in its own words.
      if (typeof code !== "function") return start(name, code as never, options);
      let ran = false;
      const staged = (...given: unknown[]) => {
        ran = true;
        return this.#perform(name, given.at(-1) as StepContext, () => callingStep.run(name, () => code(...given)));
      };
      this.steps.push(name);
      this.#open.set(name, callingStep.getStore());
      this.#stir();
      const result = await this.whileAlive(start(name, withTextOf(code, staged) as never, options)).finally(() => {
        this.#open.delete(name);
        this.#stir();
      });
      if (!ran) return result;
      this.#stage.stepEnded(name);
      return this.#stage.faultAt(name, "after-record") ? this.#crash() : result;
    };
  }

  async #perform(step: string | null, context: Pick<StepContext, "signal">, code: () => unknown): Promise<unknown> {
    if (this.died.aborted) return forever();
    const fault = this.#stage.faultAt(step, "start");
    if (fault) throw "error" in fault ? fault.error : await this.#wait(abortReason(context.signal));
    const result = await this.whileAlive((async () => code())());
    return this.#stage.faultAt(step, "before-record") ? this.#crash() : result;
  }

  #crash(): Promise<never> {
    this.die();
    this.#stage.crashed();
    return forever();
  }

  #nap(ms: number): Promise<void> {
    return new Promise((resolve) => {
      const wake = () => {
        cancel();
        this.#naps.delete(wake);
        resolve();
      };
      const cancel = this.clock.after(ms, wake);
      this.#naps.add(wake);
    });
  }

  #wait<T>(promise: Promise<T>): Promise<T> {
    this.#waits++;
    this.#stage.stirred();
    return promise.finally(() => {
      this.#waits--;
      this.#stage.stirred();
    });
  }

  #stir(): void {
    this.silent = false;
    this.#stage.stirred();
  }
}

/** The engine tells loops and changes of code by a function's text. */
function withTextOf<Staged extends object>(original: unknown, staged: Staged): Staged {
  return Object.assign(staged, { toString: () => String(original) });
}

function abortReason(signal: AbortSignal): Promise<unknown> {
  return new Promise((resolve) => {
    if (signal.aborted) resolve(signal.reason);
    else signal.addEventListener("abort", () => resolve(signal.reason), { once: true });
  });
}
