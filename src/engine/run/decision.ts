import type { HandlerDecision } from "../job/job.js";
import type { Report } from "../settle/ending.js";

type DecisionReport = Report & HandlerDecision;

export class ReturnedDecision implements HandlerDecision {
  readonly outcome: HandlerDecision["outcome"];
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
