import type { Fields } from "../../../base/collections.js";
import { command } from "../../../base/phrases.js";
import type { StoredValue } from "../../../base/values/stored-value.js";
import { PermanentError } from "../../job/handler-errors.js";
import { nextTurn } from "../origin.js";
import type { RunningHandler } from "../running-handler.js";
import { type JournalEntry, noteOn } from "./journal.js";
import { type LostResult, trailOf } from "./path.js";
import type { Step } from "./step.js";
import { loadCheckpoint, loadPart, type PartialResult, reasonForNoResult } from "./stored-result.js";

const placeholders = new WeakSet<object>();

/** Gives back the results of finished steps. A plain step whose result was not kept runs again once that is needed. */
export function stepResults(handler: RunningHandler) {
  const needed = new Set(handler.task.journal.filter((entry) => entry.kind === "needed").map((entry) => entry.name));

  function mustRunAgain(step: Step, finished: JournalEntry): boolean {
    if (!finished.value || reasonForNoResult(finished.value) === null || !isPlain(step, finished)) return false;
    return needed.has(step.name) || trailOf(finished).lost === "other";
  }

  /** `finished` is missing for a result that another job has left under a `onceKey`. */
  function load(step: Step, value: StoredValue, finished?: JournalEntry): unknown {
    const reason = reasonForNoResult(value);
    if (reason === null) return loadCheckpoint(value, handler.vault).value;
    const read = () => (finished && isPlain(step, finished) ? startOver(step) : refuse(step, reason));
    const lost: LostResult = trailOf(finished).lost ?? "object";
    return lost === "other" ? read() : placeholderFor(lost, loadPart(value, handler.vault), read);
  }

  function isPlain({ kind, atMostOnce, onceKey }: Step, finished: JournalEntry): boolean {
    // Under such a policy no effect is repeated without a person, and nobody knows whether the step has one.
    if (handler.cautious) return false;
    return kind === "step" && !atMostOnce && !finished.atMostOnce && onceKey === null;
  }

  /** A read cannot wait for the step, so the attempt ends here. The next one runs the step in its place. */
  function startOver(step: Step): never {
    const message = `The result of step "${step.name}" was not kept and is needed now, so the step runs again.`;
    const thrown = Object.assign(new Error(message), { name: "ResultNeeded" });
    handler.fail({ thrown, next: "again", notes: [noteOn("needed", step)] });
    throw thrown;
  }

  function refuse({ name }: Step, reason: string): never {
    const supply = command("jobs", "restart", handler.task.id, "--mark-done", "--step", name, "--result", "JSON");
    const message = `${reason} The step finished earlier, and its result is needed now. To supply it: ${supply}.`;
    const thrown = Object.assign(new PermanentError(message, { class: "bug" }), { name: "ResultMissing" });
    handler.fail({ thrown });
    throw thrown;
  }

  return { mustRunAgain, load };
}

export function lostKindOf(result: unknown): LostResult {
  if (typeof result !== "object" || ArrayBuffer.isView(result) || result instanceof ArrayBuffer) return "other";
  return Array.isArray(result) ? "array" : "object";
}

/**
 * Stands in for a result that was not kept whole. It has the fields that were kept, and any other look calls `read`. What
 * JavaScript lets nobody intercept (truth, `typeof`, `Array.isArray`) answers as it did for the real one.
 */
function placeholderFor(kind: "object" | "array", part: PartialResult | null, read: () => never): unknown {
  if (!part) return withFields(kind === "array" ? [] : {}, {}, read);
  if (!Array.isArray(part.result)) return withFields({}, part.result, read);
  const list = part.result;
  for (const index of part.partial) list[index] = withFields({}, list[index] as Fields, read);
  placeholders.add(list);
  return list;
}

function withFields(target: object, fields: Fields, read: () => never): object {
  const placeholder = new Proxy(target, {
    get: (_, name) => (Object.hasOwn(fields, name) || name === "then" ? fields[name as string] : read()),
    set: read,
    has: read,
    ownKeys: read,
    getPrototypeOf: read,
    getOwnPropertyDescriptor: read,
    defineProperty: read,
    deleteProperty: read,
    isExtensible: read,
  });
  placeholders.add(placeholder);
  return placeholder;
}

export function isPlaceholder(value: unknown): boolean {
  return typeof value === "object" && value !== null && placeholders.has(value);
}

/** Gives recorded outcomes back in the order in which they first came, so that a race has the same winner. */
export class ReplayOrder {
  /** The earliest last. */
  readonly #waiting: { order: number; release(): unknown }[] = [];
  #releasing: Promise<void> | undefined;

  turn(order: number): Promise<void> {
    return new Promise((release) => {
      this.#waiting.push({ order, release });
      this.#releasing ??= this.#release();
    });
  }

  /** The same for an outcome that has to be read first. No later one overtakes it meanwhile. */
  turnWith<T>(order: number, read: () => Promise<T>): Promise<T> {
    return new Promise((resolve, reject) => {
      this.#waiting.push({ order, release: () => read().then(resolve, reject) });
      this.#releasing ??= this.#release();
    });
  }

  /** Resolves once the handler has had every outcome that it can ask for without waiting for anything else. */
  drained(): Promise<void> {
    this.#releasing ??= this.#release();
    return this.#releasing;
  }

  /** One in each turn of the event loop, in which the handler gets as far as its next step. */
  async #release(): Promise<void> {
    for (let sorted = 0; ; sorted = this.#waiting.length) {
      await nextTurn();
      if (this.#waiting.length > sorted) this.#waiting.sort((a, b) => b.order - a.order);
      const next = this.#waiting.pop();
      if (!next) break;
      const reading = next.release();
      if (reading) await reading;
    }
    this.#releasing = undefined;
  }
}
