import type { Verdict } from "../job/job.js";
import type { Report } from "../settle/ending.js";

type VerdictReport = Report & Verdict;

export class ReturnedVerdict implements Verdict {
  readonly outcome: Verdict["outcome"];
  readonly #report: VerdictReport;

  constructor(report: VerdictReport) {
    this.outcome = report.outcome;
    this.#report = report;
  }

  /** Safe for any value: a private field's check runs no getter and no proxy trap. */
  static reportOf(value: unknown): Report | undefined {
    return typeof value === "object" && value !== null && #report in value ? value.#report : undefined;
  }
}
