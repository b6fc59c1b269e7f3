import { types } from "node:util";
import { UsageError } from "../../base/errors.js";
import { failureIn, isListFailure } from "../job/classify/returned.js";
import type { Verdict } from "../job/job.js";
import type { Report } from "../settle/ending.js";
import { currentOrigin } from "./origin.js";
import { RunningHandler } from "./running-handler.js";
import { isPlaceholder } from "./steps/results.js";

type DecisionReport = Report & Verdict;

/** Throws a failure that a handler or a step has returned. `who` begins a sentence. */
export function throwIfFailure(returned: unknown, who: string): void {
  if (typeof returned !== "object" || returned === null || isPlaceholder(returned)) return;
  if (types.isGeneratorObject(returned)) {
    throw new UsageError(`${who} returned a generator, whose body has not run. Use a plain async function.`);
  }
  const failure = failureIn(returned);
  if (!failure) return;
  // A handler that caught this and then failed otherwise would be retried, and repeat the calls that worked.
  const attempt = currentOrigin()?.attempt;
  if (isListFailure(failure.thrown) && attempt instanceof RunningHandler) attempt.fail(failure);
  throw failure.thrown;
}

/** What `ctx.dismiss` and `ctx.snooze` give the handler to return. */
export class ReturnedDecision implements Verdict {
  readonly outcome: Verdict["outcome"];
  readonly #report: DecisionReport;

  constructor(report: DecisionReport) {
    this.outcome = report.outcome;
    this.#report = report;
  }

  /** Safe for any value: a private field's check runs no getter and no proxy trap. */
  static reportOf(value: unknown): Report | undefined {
    return typeof value === "object" && value !== null && #report in value ? value.#report : undefined;
  }
}
