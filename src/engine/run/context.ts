import { parseDuration } from "../../base/duration.js";
import { UsageError } from "../../base/errors.js";
import { didYouMean, readInteger } from "../../base/options.js";
import { scrubAndCut } from "../../base/secrets/scrub.js";
import { bucketOf } from "../../base/token-bucket.js";
import { Batches } from "../../features/batches/api.js";
import type { BatchOutcome } from "../../features/batches/policy.js";
import type { HandlerDecision, JobContext, JobLog } from "../job/job.js";
import type { RunningTick } from "../job/job-view.js";
import type { Enqueued } from "../job/new-job.js";
import type { Report } from "../settle/ending.js";
import type { DeadJob } from "../settle/on-dead.js";
import { ReturnedDecision } from "./decision.js";
import { createJobLog } from "./job-log.js";
import { LooseCalls } from "./loose-calls.js";
import { ProgressTracker } from "./progress.js";
import type { RunningHandler } from "./running-handler.js";
import { FollowUps } from "./steps/follow-ups.js";
import type { StepKind } from "./steps/step.js";
import { Steps } from "./steps/steps.js";

/** Each member is a getter: nothing is built until it is used, and destructuring still works. */
export class Context implements JobContext {
  readonly id: string;
  readonly attempt: number;
  readonly #handler: RunningHandler;
  #tracker: ProgressTracker | undefined;
  #steps: Steps | undefined;
  #followUps: FollowUps | undefined;
  #batches: Batches | undefined;
  #log: JobLog | undefined;

  constructor(handler: RunningHandler) {
    this.id = handler.task.id;
    this.attempt = handler.task.number;
    this.#handler = handler;
  }

  get idempotencyKey(): string {
    this.#handler.noteKeyRead();
    return this.#handler.task.uuid;
  }

  get signal(): AbortSignal {
    return this.#handler.stop.signal;
  }

  get log(): JobLog {
    this.#log ??= createJobLog(this.#handler, {});
    return this.#log;
  }

  get checkpoint(): unknown {
    return this.#progress().checkpoint((step) => this.#ownSteps().sharesCheckpointOf(step));
  }

  get batch(): BatchOutcome | null {
    const outcome = this.#handler.task.journal.find((entry) => entry.kind === "batch")?.value;
    return outcome ? (JSON.parse(outcome.text) as BatchOutcome) : null;
  }

  get tick(): RunningTick | null {
    const tick = this.#handler.task.journal.find((entry) => entry.kind === "tick")?.value;
    return tick ? (JSON.parse(tick.text) as RunningTick) : null;
  }

  /** Only an `onDead` has it. */
  get dead(): DeadJob | undefined {
    const death = this.#handler.task.journal.find((entry) => entry.kind === "death")?.value;
    return death ? (JSON.parse(death.text) as DeadJob) : undefined;
  }

  get progress(): JobContext["progress"] {
    return this.#progress().report;
  }

  get heartbeat(): JobContext["heartbeat"] {
    return () => {
      this.#handler.throwIfAbandoned();
      this.#handler.link.moved(null, null);
    };
  }

  get step(): JobContext["step"] {
    return this.#stepper("step");
  }

  get transaction(): JobContext["transaction"] {
    return this.#stepper("transaction");
  }

  get throttle(): JobContext["throttle"] {
    const { settings, link } = this.#handler;
    return async (name, count = 1) => {
      const rate = settings.throttles.get(name);
      if (!rate) {
        const hint =
          didYouMean(String(name), [...settings.throttles.keys()]) || " Add it under `throttles` in the config.";
        throw new UsageError(`ctx.throttle: there is no throttle named ${JSON.stringify(name)}.${hint}`);
      }
      await link.throttle(name, bucketOf(rate), readInteger(count, "ctx.throttle: the count", 0, 1_000_000_000));
    };
  }

  get dismiss(): JobContext["dismiss"] {
    const { secretValues } = this.#handler.vault;
    return (reason) =>
      this.#decide({ outcome: "dismissed", note: scrubAndCut(String(reason ?? ""), 1000, secretValues) });
  }

  get snooze(): JobContext["snooze"] {
    return (duration) => this.#decide({ outcome: "snoozed", waitMs: parseDuration(duration, "ctx.snooze's duration") });
  }

  get enqueue(): JobContext["enqueue"] {
    return async (job, input, options) => (await this.enqueueMany(job, [input], options))[0] as Enqueued;
  }

  get enqueueMany(): JobContext["enqueueMany"] {
    this.#followUps ??= new FollowUps(this.#handler, this.#progress());
    const { enqueueMany } = this.#followUps;
    return (job, inputs, options) => this.#calls().track("ctx.enqueue", () => enqueueMany(job, inputs, options));
  }

  get enqueueBatch(): JobContext["enqueueBatch"] {
    this.#batches ??= new Batches(this.#handler);
    const { enqueueBatch } = this.#batches;
    return (job: unknown, source: unknown, options?: object) =>
      this.#calls().track("ctx.enqueueBatch", () => enqueueBatch(job, source, options));
  }

  #stepper(kind: StepKind) {
    const callee = <Result>(name: unknown, run: unknown, options: unknown): Promise<Result> =>
      this.#ownSteps().call({ kind, name, run, options, callee }) as Promise<Result>;
    return callee;
  }

  #decide(report: Report & HandlerDecision): HandlerDecision {
    this.#handler.decision = report;
    return new ReturnedDecision(report);
  }

  #calls(): LooseCalls {
    this.#handler.calls ??= new LooseCalls();
    return this.#handler.calls;
  }

  #progress(): ProgressTracker {
    this.#tracker ??= new ProgressTracker(this.#handler);
    return this.#tracker;
  }

  #ownSteps(): Steps {
    this.#steps ??= new Steps(this.#handler, this.#calls(), this.#progress(), this.log);
    this.#handler.steps = this.#steps;
    return this.#steps;
  }
}
