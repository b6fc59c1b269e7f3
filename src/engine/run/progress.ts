import { UsageError } from "../../base/errors.js";
import { readOptions } from "../../base/options.js";
import { encode } from "../../base/values/codec.js";
import type { StoredValue } from "../../base/values/stored-value.js";
import type { ProgressReport } from "../job/job.js";
import type { HandlerCalls } from "./calls/handler-calls.js";
import type { BatchHistory } from "./link.js";
import type { RunningHandler } from "./running-handler.js";
import { NOWHERE, type Position } from "./steps/journal.js";
import { keepValue, loadCheckpoint } from "./steps/stored-result.js";

/** No table of readers: `ctx.progress` is called in tight loops. */
const reportNames = ["done", "total", "checkpoint"] as const satisfies (keyof ProgressReport)[];

/** Where the handler has got to. It tells the worker only when that changes, so a spinning loop shows as stuck. */
export class ProgressTracker implements BatchHistory {
  readonly #handler: RunningHandler;
  #position = NOWHERE;
  /** The steps that gave the counts; undefined for one given outside any step. */
  readonly #countedIn: { done?: string; total?: string } = {};
  #checkpoint: StoredValue | null;
  /** For comparing. The stored form will not do, since sealing gives another text each time. */
  #checkpointText: string | undefined;
  #followUps = 0;
  #lastBatch = 0n;
  /** Who has saved a checkpoint in this attempt: a step, or undefined for the code outside steps. */
  readonly #savers = new Set<string | undefined>();
  /** Who has read the checkpoint before saving one, and so may go on from it. With the last batch that it is past. */
  readonly #readers = new Map<string | undefined, bigint>();
  /** A checkpoint can make the handler skip only what comes after it has been read. */
  #atFirstRead: Pick<HandlerCalls, "looseEffect"> | undefined;
  /** Set once the handler has read an earlier attempt's checkpoint. The follow-ups before that are behind it. */
  resumedFrom: { step: string | null; followUps: number } | undefined;

  constructor(handler: RunningHandler) {
    this.#handler = handler;
    this.#checkpoint = handler.task.journal.find((entry) => entry.kind === "checkpoint")?.value ?? null;
  }

  /** The last one, unless `isFor` says that the step which saved it does not share it with the code that is calling. */
  checkpoint(isFor: (step: string) => boolean): unknown {
    this.#atFirstRead ??= { looseEffect: this.#handler.outgoing?.looseEffect };
    const reader = this.#handler.callingStep();
    if (!this.#readers.has(reader) && !this.#savers.has(reader)) this.#readers.set(reader, 0n);
    if (!this.#checkpoint) return undefined;
    const { step, followUps = 0, batch = "0", own, value } = loadCheckpoint(this.#checkpoint, this.#handler.vault);
    if (step !== undefined && !isFor(step)) return undefined;
    if (own && reader !== step) {
      if (reader === undefined) return undefined;
      throw outerCheckpoint(reader);
    }
    if (this.#savers.size === 0) {
      this.resumedFrom = { step: step ?? null, followUps };
      this.#readers.set(reader, BigInt(batch));
    }
    this.noteFollowUp(followUps);
    this.noteBatch(batch);
    return value;
  }

  noteBatch(id: string): void {
    if (BigInt(id) > this.#lastBatch) this.#lastBatch = BigInt(id);
  }

  hasResumedAfter(batchId: string, step: string | undefined): boolean {
    return BigInt(batchId) <= (this.#readers.get(step) ?? 0n);
  }

  noteFollowUp(position: number): void {
    this.#followUps = Math.max(this.#followUps, position);
  }

  readonly report = (report: ProgressReport): void => {
    this.#handler.throwIfAbandoned();
    const given = readOptions(report, "ctx.progress", reportNames);
    const before = this.#position;
    const done = readCount(given.done, "done") ?? before.done;
    const total = readCount(given.total, "total") ?? before.total;
    const checkpoint = given.checkpoint === undefined ? null : this.#keepIfChanged(given.checkpoint);
    if (done === before.done && total === before.total && !checkpoint) return;
    const step = this.#handler.callingStep();
    if (given.done !== undefined) this.#countedIn.done = step;
    if (given.total !== undefined) this.#countedIn.total = step;
    this.#position = { step: before.step, done, total };
    this.#handler.link.moved(this.#position, checkpoint);
  };

  /** A step that hangs at its start must not read "50,000 of 50,000" from the one before it. */
  dropCountsOfEndedSteps(underWay: readonly string[]): void {
    for (const count of ["done", "total"] as const) {
      const step = this.#countedIn[count];
      if (step !== undefined && !underWay.includes(step)) this.#position = { ...this.#position, [count]: null };
    }
  }

  atStep(step: string | null): Position {
    this.#position = { ...this.#position, step };
    return this.#position;
  }

  #keepIfChanged(checkpoint: unknown): StoredValue | null {
    const step = this.#handler.callingStep();
    const text = textOf({ step, value: checkpoint });
    // Saving what an earlier attempt had saved is no progress.
    if (this.#checkpoint) this.#checkpointText ??= textOf(loadCheckpoint(this.#checkpoint, this.#handler.vault));
    if (text === this.#checkpointText) return null;
    const place = {
      ...(step !== undefined && { step }),
      ...(this.#followUps > 0 && { followUps: this.#followUps }),
      ...(this.#lastBatch > 0n && { batch: String(this.#lastBatch) }),
      ...(this.#readers.has(step) && { own: true as const }),
    };
    this.#checkpoint = keepValue(checkpoint, "The checkpoint", this.#handler.vault, place);
    this.#checkpointText = text;
    this.#savers.add(step);
    const { outgoing } = this.#handler;
    if (outgoing && step === undefined && this.#atFirstRead) outgoing.looseEffect = this.#atFirstRead.looseEffect;
    return this.#checkpoint;
  }
}

/** The step may want the outer loop's position, or that of a loop of its own. A wrong guess would skip work unheard. */
function outerCheckpoint(step: string): UsageError {
  return new UsageError(
    `Step "${step}" reads ctx.checkpoint, which holds the position of a loop outside that step. A job has one checkpoint. ` +
      "If the step needs that position, read it before the step. If it has a loop of its own, give that a job of its own.",
  );
}

function textOf({ step, value }: { step?: string | undefined; value: unknown }): string {
  return `${step ?? ""}\n${encode(value, "The checkpoint")}`;
}

function readCount(value: unknown, name: string): number | undefined {
  if (value === undefined || (typeof value === "number" && Number.isFinite(value) && value >= 0)) return value;
  throw new UsageError(`ctx.progress: ${name} must be a number that is not negative.`);
}
