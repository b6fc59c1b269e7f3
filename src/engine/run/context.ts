import { parseDuration } from "../../base/duration.js";
import { UsageError } from "../../base/errors.js";
import { didYouMean, readInteger } from "../../base/options.js";
import { scrubAndCut } from "../../base/secrets/scrub.js";
import { bucketOf } from "../../base/token-bucket.js";
import type { JobContext, JobLog, Verdict } from "../job/job.js";
import type { Enqueued } from "../job/new-job.js";
import type { WaitCalls } from "../job/wait-types.js";
import type { Report } from "../settle/ending.js";
import type { DeadJob } from "../settle/on-dead.js";
import { prepareEvent } from "../wait/events.js";
import { createJobLog } from "./job-log.js";
import { ProgressTracker } from "./progress.js";
import { ReturnedDecision } from "./returned.js";
import type { RunningHandler } from "./running-handler.js";
import { followUpsOf } from "./steps/follow-ups.js";
import type { JournalEntry } from "./steps/journal.js";
import type { StepKind } from "./steps/step.js";
import { Steps } from "./steps/steps.js";
import { waitCallsOf } from "./waits/wait-calls.js";
import { Waits } from "./waits/waits.js";

/** Each member is a getter: nothing is built until it is used, and destructuring still works. */
export class Context implements JobContext {
  readonly id: string;
  readonly attempt: number;
  readonly #handler: RunningHandler;
  #tracker: ProgressTracker | undefined;
  #steps: Steps | undefined;
  #enqueueMany: JobContext["enqueueMany"] | undefined;
  /** The keys that this attempt has emitted. */
  #emitted: Set<string> | undefined;
  #featureCalls: JobContext | undefined;
  #waitCalls: WaitCalls | undefined;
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

  get meta(): JobContext["meta"] {
    return this.#handler.meta;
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

  get batch(): JobContext["batch"] {
    return this.#given("batch") ?? null;
  }

  get tick(): JobContext["tick"] {
    return this.#given("tick") ?? null;
  }

  /** Only an `onDead` has it. */
  get dead(): DeadJob | undefined {
    return this.#given("death");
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

  get sleep(): JobContext["sleep"] {
    return this.#waits().sleep;
  }

  get waitFor(): JobContext["waitFor"] {
    return this.#waits().waitFor;
  }

  get call(): JobContext["call"] {
    return this.#waits().call;
  }

  get callMany(): JobContext["callMany"] {
    return this.#waits().callMany;
  }

  get now(): JobContext["now"] {
    return () => new Date(this.#handler.today());
  }

  get throttle(): JobContext["throttle"] {
    const { settings, ask } = this.#handler;
    return async (name, count = 1) => {
      const rate = settings.throttles.get(name);
      if (!rate) {
        const hint =
          didYouMean(String(name), [...settings.throttles.keys()]) || " Add it under `throttles` in the config.";
        throw new UsageError(`ctx.throttle: there is no throttle named ${JSON.stringify(name)}.${hint}`);
      }
      await ask("throttle", name, bucketOf(rate), readInteger(count, "ctx.throttle: the count", 0, 1_000_000_000));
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
    return (job, input, options) => this.enqueueMany(job, [input], options).then(([only]) => only as Enqueued);
  }

  get enqueueMany(): JobContext["enqueueMany"] {
    this.#enqueueMany ??= followUpsOf(this.#handler, this.#progress());
    return this.#enqueueMany;
  }

  get emit(): JobContext["emit"] {
    const handler = this.#handler;
    return (key, data, options?: unknown) => {
      const { writes } = handler.trackedCalls();
      writes.throwIfFull();
      return handler.track("ctx.emit", async () => {
        if (options !== undefined) throw new UsageError("ctx.emit takes no options. For tx or refs, use warden.emit.");
        const { inheritedRefs, vault } = handler;
        const event = prepareEvent(key, data, inheritedRefs, vault.keyring, vault);
        const { created } = await writes.take(() => handler.ask("emit", event));
        this.#emitted ??= new Set();
        const isFirst = !this.#emitted.has(event.key);
        this.#emitted.add(event.key);
        return { created: created && isFirst };
      });
    };
  }

  get enqueueBatch(): JobContext["enqueueBatch"] {
    return this.#fromFeatures().enqueueBatch;
  }

  /** The calls that the features add. */
  #fromFeatures(): JobContext {
    const handler = this.#handler;
    this.#featureCalls ??= Object.assign(
      {},
      ...handler.settings.hooks.map((each) => each.contextCalls?.(handler, this.#progress())),
    ) as JobContext;
    return this.#featureCalls;
  }

  /** What the job's maker has left for it in the journal. */
  #given<T>(kind: JournalEntry["kind"]): T | undefined {
    const value = this.#handler.task.journal.find((entry) => entry.kind === kind)?.value;
    return value ? (JSON.parse(value.text) as T) : undefined;
  }

  #stepper(kind: StepKind) {
    const callee = <Result>(name: unknown, run: unknown, options: unknown): Promise<Result> =>
      this.#ownSteps().call({ kind, name, run, options, callee }) as Promise<Result>;
    return callee;
  }

  #decide(report: Report & Verdict): Verdict {
    this.#handler.decision = report;
    return new ReturnedDecision(report);
  }

  #progress(): ProgressTracker {
    this.#tracker ??= new ProgressTracker(this.#handler);
    return this.#tracker;
  }

  #waits(): WaitCalls {
    if (this.#waitCalls) return this.#waitCalls;
    const waits = new Waits(this.#handler, this.#ownSteps());
    this.#handler.waits = waits;
    this.#waitCalls = waitCallsOf(this.#handler, waits);
    return this.#waitCalls;
  }

  #ownSteps(): Steps {
    this.#steps ??= new Steps(this.#handler, this.#progress(), this.log);
    this.#handler.steps = this.#steps;
    return this.#steps;
  }
}
