import type { JobwardenErrorCode } from "../../../base/error-codes.js";
import { InvalidInputError } from "../../../base/errors.js";
import { loadResult } from "../../../base/values/stored-result.js";
import { PermanentError } from "../../job/handler-errors.js";
import type { JobError } from "../../job/job-error.js";
import { parseJobError } from "../../job/job-error.js";
import type { DeadReason } from "../../job/job-view.js";
import { ERASED } from "../../job/refs.js";
import type { SettledChild } from "../../job/wait-types.js";
import { type ChildEnd, MAX_AWAITED_BYTES, type WaitKind } from "../../wait/wait.js";
import type { JournalEntry } from "../steps/journal.js";
import { trailOf } from "../steps/path.js";
import type { Step } from "../steps/step.js";
import { learnSecrets, type Vault } from "../steps/stored-result.js";

const codes = {
  WaitTimeout: "wait-timeout",
  WaitChanged: "wait-changed",
  InvalidEvent: "invalid-event",
  ChildEnded: "child-ended",
  ResultLost: "result-lost",
} satisfies Record<string, JobwardenErrorCode>;

/** A wait has ended without what the handler needs. The job becomes a dead letter, and a requeue waits anew. */
export class WaitFailure extends PermanentError {
  readonly code: string;

  constructor(
    type: keyof typeof codes,
    message: string,
    readonly step: string,
    readonly deadReason: DeadReason = "permanent",
  ) {
    super(message, { class: type === "InvalidEvent" ? "validation" : "other" });
    this.name = type;
    this.code = codes[type];
  }
}

export function timedOut(step: string, key: string): WaitFailure {
  return new WaitFailure(
    "WaitTimeout",
    `The event "${key}" did not come before the timeout of "${step}".`,
    step,
    "wait-timeout",
  );
}

export function tooLarge(step: string, kind: WaitKind): WaitFailure {
  const what =
    kind === "event"
      ? "The data of this job's events, with what schemas have made of it,"
      : "What this job's called jobs have returned or thrown";
  return new WaitFailure(
    "ResultLost",
    `${what} is over ${MAX_AWAITED_BYTES / 2 ** 20} MiB in all, so "${step}" cannot give it. ` +
      "Keep large data elsewhere and pass its id or address.",
    step,
  );
}

export function invalidEvent(step: string, cause: unknown): unknown {
  return cause instanceof InvalidInputError ? new WaitFailure("InvalidEvent", cause.message, step) : cause;
}

/** Why the record of a wait is no answer to what the handler asks for now. Data that it has been given fits in any case. */
export function describeChange({ name, trail }: Step, earlier: JournalEntry): string | null {
  const { wait, inputs, dataless } = trailOf(earlier);
  if (wait === undefined || (earlier.value && !dataless)) return null;
  if (wait !== trail.wait) return `"${name}" began as another kind of wait. Give the new one a name of its own.`;
  if (inputs === trail.inputs) return null;
  return `"${name}" now has other inputs than when it was called, so its results would not match them. Make the inputs in a step.`;
}

/** What `callMany` gives: each child's result, or with `settled` each child's end. */
export function resultsOf(step: string, children: readonly ChildEnd[], settled: boolean, vault: Vault): unknown[] {
  const broken = !settled && children.find(({ state }) => state !== null && state !== "succeeded");
  if (broken) {
    const reason = broken.note === null ? "" : ` The reason given: ${broken.note}`;
    const fate = broken.note === ERASED ? "erased." : `${broken.state}.${reason}`;
    throw new WaitFailure("ChildEnded", `Job ${broken.id}, which "${step}" has called, was ${fate}`, step);
  }
  const secrets: string[] = [];
  const resultOf = ({ id, result }: ChildEnd): unknown => {
    if (result === null) return undefined;
    const { value, secretValues, shortened } = loadResult(result, vault.keyring);
    if (shortened !== null) {
      throw new WaitFailure(
        "ResultLost",
        `Job ${id}, which "${step}" has called, has no result to give. ${shortened}`,
        step,
      );
    }
    for (const secret of secretValues) secrets.push(secret);
    return value;
  };
  const endOf = (child: ChildEnd): SettledChild<unknown> => {
    const { id, state, error } = child;
    if (state === "succeeded") return { id, state, result: resultOf(child), error: null };
    return { id, state: state ?? "cancelled", result: undefined, error: errorOf(error) };
  };
  const results = children.map(settled ? endOf : resultOf);
  learnSecrets(vault, secrets);
  return results;
}

function errorOf(stored: string | null): JobError | null {
  return stored === null ? null : parseJobError(stored);
}
