import { command } from "../../../base/phrases.js";
import type { StoredValue } from "../../../base/values/stored-value.js";
import { PermanentError } from "../../job/handler-errors.js";
import type { Scope } from "../scope.js";
import { type JournalEntry, noteOn } from "./journal.js";
import { type LostResult, trailOf } from "./path.js";
import { placeholderFor } from "./placeholder.js";
import type { Step } from "./step.js";
import { loadCheckpoint, loadPart, reasonForNoResult } from "./stored-result.js";

/** Gives back the results of finished steps. A plain step whose result was not kept runs again once that is needed. */
export class StepResults {
  readonly #scope: Scope;
  readonly #needed: ReadonlySet<string>;

  constructor(scope: Scope) {
    this.#scope = scope;
    this.#needed = new Set(scope.task.journal.filter((entry) => entry.kind === "needed").map((entry) => entry.name));
  }

  mustRunAgain(step: Step, finished: JournalEntry): boolean {
    if (!finished.value || reasonForNoResult(finished.value) === null || !this.#isPlain(step, finished)) return false;
    return this.#needed.has(step.name) || trailOf(finished).lost === "other";
  }

  /** `finished` is missing for a result that another job has left under a `onceKey`. */
  load(step: Step, value: StoredValue, finished?: JournalEntry): unknown {
    const reason = reasonForNoResult(value);
    if (reason === null) return loadCheckpoint(value, this.#scope.vault).value;
    const read = () => (finished && this.#isPlain(step, finished) ? this.#startOver(step) : this.#refuse(step, reason));
    const lost: LostResult = trailOf(finished).lost ?? "object";
    return lost === "other" ? read() : placeholderFor(lost, loadPart(value, this.#scope.vault), read);
  }

  #isPlain({ kind, atMostOnce, onceKey }: Step, finished: JournalEntry): boolean {
    // Under such a policy no effect is repeated without a person, and nobody knows whether the step has one.
    if (this.#scope.cautious) return false;
    return kind === "step" && !atMostOnce && !finished.atMostOnce && onceKey === null;
  }

  /** A read cannot wait for the step, so the attempt ends here. The next one runs the step in its place. */
  #startOver(step: Step): never {
    const thrown = new Error(
      `The result of step "${step.name}" was not kept and is needed now, so the step runs again.`,
    );
    thrown.name = "ResultNeeded";
    this.#scope.fail({ thrown, next: "again", notes: [noteOn("needed", step)] });
    throw thrown;
  }

  #refuse({ name }: Step, reason: string): never {
    const supply = command("jobs", "restart", this.#scope.task.id, "--mark-done", "--step", name, "--result", "JSON");
    const message = `${reason} The step finished earlier, and its result is needed now. To supply it: ${supply}.`;
    const thrown = new PermanentError(message, { class: "bug" });
    this.#scope.fail({ thrown });
    throw thrown;
  }
}
