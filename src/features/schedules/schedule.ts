import { type Cadence, type CadenceOptions, cadenceOptions, readCadence } from "../../base/cadence.js";
import type { Duration } from "../../base/duration.js";
import { choice, duration, orElse, orNull, type Readers, readAll } from "../../base/options.js";
import type { NewJob } from "../../engine/job/new-job.js";

const catchUps = ["none", "latest", "all"] as const;
const overlaps = ["skip", "queue", "allow"] as const;

export type CatchUp = (typeof catchUps)[number];
export type Overlap = (typeof overlaps)[number];

export interface SchedulePolicyOptions extends CadenceOptions {
  /** A tick whose job has not started after this long is missed. Default 5 min. */
  grace?: Duration;
  /** A tick whose job has not succeeded after this long is missed too. It counts from the tick. */
  finishWithin?: Duration;
  /** Which of the ticks that could not run in time still do. `"all"` means the latest 100. Default `"latest"`. */
  catchUp?: CatchUp;
  /** What a tick does while the previous run is still going. Default `"skip"`, and `"queue"` with `catchUp: "all"`. */
  overlap?: Overlap;
}

const policyReaders = {
  ...cadenceOptions,
  grace: orElse("5m", duration(1_000)),
  finishWithin: orNull(duration(1_000)),
  catchUp: orElse("latest", choice(catchUps)),
  overlap: orElse(undefined, orNull(choice(overlaps))),
} satisfies Readers<SchedulePolicyOptions>;

export const policyOptionNames = Object.keys(policyReaders);

/** Plain JSON. */
export interface SchedulePolicy {
  cadence: Cadence;
  graceMs: number;
  finishWithinMs: number | null;
  catchUp: CatchUp;
  overlap: Overlap;
}

/** A checked job with its secrets sealed, so that a process without the user's code or key can enqueue it. */
export type JobTemplate = Pick<NewJob, "name" | "queue" | "priority" | "input" | "refs" | "groupKey">;

export interface Schedule {
  name: string;
  policy: SchedulePolicy;
  job: JobTemplate;
}

export interface StoredSchedule extends Schedule {
  source: "config" | "runtime";
  /** The first tick that has not been dealt with. It stands still during a pause. */
  nextAt: number;
  pause: { since: number; by: string; reason: string | null } | null;
  retiredAt: number | null;
  totals: ScheduleTotals;
}

/** What outlasts the pruning of ticks. */
export interface ScheduleTotals {
  /** How many rows of ticks have been written. */
  recorded: number;
  skipped: number;
  missed: number;
  lastSuccessAt: number | null;
  /** The latest tick whose job has succeeded or dismissed itself. */
  doneTickAt: number | null;
  /** The latest tick whose job has succeeded. */
  succeededTickAt: number | null;
}

export function readSchedulePolicy(options: unknown, what: string): SchedulePolicy {
  const { grace, finishWithin, catchUp, overlap, ...cadence } = readAll(options, what, policyReaders);
  return {
    cadence: readCadence(cadence, what),
    // A job that has not started by the time it should have finished is missed.
    graceMs: Math.min(grace, finishWithin ?? grace),
    finishWithinMs: finishWithin,
    catchUp,
    // Someone who wants every tick would not expect to lose those that fall into the catching up.
    overlap: overlap ?? (catchUp === "all" ? "queue" : "skip"),
  };
}
