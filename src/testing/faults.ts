import { UsageError } from "../base/errors.js";
import { didYouMean, optional, readChoice, readInteger, readName, readOptions } from "../base/options.js";

export const crashPoints = ["before-record", "after-record"] as const;

export type CrashPoint = (typeof crashPoints)[number];

/** Something that goes wrong in a job: an `error`, a `crash` or a `hang`. */
export type Fault = {
  /** A step's name. Without one, the fault is in the handler as a whole. */
  step?: string;
  /** How often it strikes, in all jobs of the type together. Default 1; `Infinity` for always. */
  times?: number;
} & (
  | {
      /** Thrown in place of running the code. */
      error: unknown;
    }
  | {
      /** The worker dies once the code has had its effect: before that is on record, or just after. */
      crash: CrashPoint;
    }
  | {
      /** In place of running the code, waits until its signal is aborted. */
      hang: true;
    }
);

/** Where a fault strikes: in place of the code, or at one of the points after it. */
export type Point = "start" | CrashPoint;

interface Armed {
  job: string;
  step: string | null;
  point: Point;
  fault: Fault;
  left: number;
  struck: boolean;
  /** The steps of a job that has succeeded without meeting it. */
  passedBy?: readonly string[];
}

/** The faults that a test has injected. */
export class Faults {
  #armed: Armed[] = [];

  add(job: string, fault: Fault): void {
    const given = readOptions(fault, "inject", ["step", "times", "error", "crash", "hang"]);
    const kinds = ["error" in given, given.crash !== undefined, given.hang === true].filter(Boolean);
    if (kinds.length !== 1) throw new UsageError("inject takes exactly one of error, crash and hang: true.");
    const step = optional(given.step, (name) => readName(name, "inject: step"));
    const point = optional(given.crash, (crash) => readChoice(crash, "inject: crash", crashPoints)) ?? "start";
    if (point === "after-record" && step === null) {
      throw new UsageError('inject: a crash "after-record" needs a step. Once a job\'s end is on record, it is over.');
    }
    const { times = 1 } = given;
    const left = times === Number.POSITIVE_INFINITY ? times : readInteger(times, "inject: times", 1, 1_000_000);
    this.#armed.push({ job, step, point, fault, left, struck: false });
  }

  /** Uses up the first fault that waits at this point. */
  take(job: string, step: string | null, point: Point): Fault | undefined {
    const armed = this.#armed.find(
      (each) => each.job === job && each.step === step && each.point === point && each.left > 0,
    );
    if (!armed) return undefined;
    armed.left--;
    armed.struck = true;
    return armed.fault;
  }

  noteSuccess(job: string, steps: readonly string[]): void {
    for (const armed of this.#armed) if (armed.job === job) armed.passedBy = steps;
  }

  /** With a misspelt step, a test would pass without its fault. */
  throwIfMissed(): void {
    const missed = this.#armed.find(({ struck, passedBy }) => !struck && passedBy);
    if (!missed?.passedBy) return;
    this.#armed = this.#armed.filter((armed) => armed !== missed);
    const { job, step, passedBy } = missed;
    const where = step === null ? "" : ` at the step "${step}"`;
    throw new UsageError(
      `"${job}" succeeded and never met the fault injected${where}.${step === null ? "" : didYouMean(step, [...passedBy])}`,
    );
  }
}
