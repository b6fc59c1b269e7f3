import { type Cadence, type CadenceOptions, cadenceOptions, readCadence } from "../../base/cadence.js";
import type { Duration } from "../../base/duration.js";
import { InvalidInputError, UsageError } from "../../base/errors.js";
import {
  choice,
  didYouMean,
  duration,
  orElse,
  orNull,
  type Readers,
  readAll,
  readName,
  readOptions,
  readRecord,
} from "../../base/options.js";
import type { Keyring } from "../../base/secrets/seal.js";
import { checkInput } from "../../engine/enqueue/prepare-job.js";
import { refuseDebounced } from "../../engine/job/debounce.js";
import { unlessBuiltIn } from "../../engine/job/internal-names.js";
import type { AnyJob } from "../../engine/job/job.js";
import { definitionOf, type JobDefinition } from "../../engine/job/job-definition.js";
import type { NewJob } from "../../engine/job/new-job.js";
import type { Settings } from "../../engine/settings.js";

export const catchUps = ["none", "latest", "all"] as const;
export const overlaps = ["skip", "queue", "allow"] as const;

/** A job that runs by the clock. Give `cron` or `every`. */
export interface ScheduleOptions extends SchedulePolicyOptions {
  /** The job, or its name. */
  job: AnyJob | string;
  /** The same for every tick. */
  input?: unknown;
}

type GivenTo<Job> = Job extends { "~given"?: (input: infer Given) => void } ? Given : unknown;

/** A schedule whose input is what its job takes. A job's name says nothing of that. */
export type ScheduleOf<Job> = ScheduleOptions & {
  /** The job, or its name. */
  job: Job;
} & InputOption<GivenTo<Job>>;

type InputOption<Given> = undefined extends Given ? { input?: Given } : { input: Given };

/** Added to a config's type, it checks each schedule against its own job. */
export interface SchedulesOf<Jobs> {
  /** Jobs that run by the clock, by a name of your choice. */
  schedules?: { [Name in keyof Jobs]: ScheduleOf<Jobs[Name]> };
}

/** A schedule whose input has yet to be checked, since a schema can be asynchronous. */
export interface DeclaredSchedule {
  name: string;
  policy: SchedulePolicy;
  job: JobDefinition;
  input: unknown;
}

export interface ScheduleSettings extends Settings {
  schedules: ReadonlyMap<string, DeclaredSchedule>;
}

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

const policyReaders = {
  ...cadenceOptions,
  grace: orElse("5m", duration(1_000)),
  finishWithin: orNull(duration(1_000)),
  catchUp: orElse("latest", choice(catchUps)),
  overlap: orElse(undefined, orNull(choice(overlaps))),
} satisfies Readers<SchedulePolicyOptions>;

export const policyOptionNames = Object.keys(policyReaders);

export function readScheduleOptions(
  name: string,
  options: unknown,
): Omit<DeclaredSchedule, "job"> & { job: JobDefinition | string } {
  const what = `Schedule "${name}"`;
  unlessBuiltIn(name, `${what}: the name`);
  const { job: given, input, ...rest } = readOptions(options, what, ["job", "input", ...policyOptionNames]);
  const policy = readSchedulePolicy(rest, what);
  const job = typeof given === "string" ? given : definitionOf(given, `${what}: job`);
  return { name, policy, job, input };
}

/** The config's schedules. Their jobs must be listed, since knowing a job is what lets a config retire its schedules. */
export function readSchedules(value: unknown, jobs: ReadonlyMap<string, JobDefinition>): Map<string, DeclaredSchedule> {
  const schedules = new Map<string, DeclaredSchedule>();
  for (const [name, options] of Object.entries(readRecord(value, "schedules"))) {
    const given = readScheduleOptions(readName(name, "schedules: the name"), options);
    const jobName = typeof given.job === "string" ? given.job : given.job.policy.name;
    const job = jobs.get(jobName);
    if (!job) {
      const hint = didYouMean(jobName, [...jobs.keys()]) || " List it under `jobs`.";
      throw new UsageError(`Schedule "${name}": the config has no job named ${JSON.stringify(jobName)}.${hint}`);
    }
    requireSchedulable(name, job);
    schedules.set(name, { ...given, job });
  }
  return schedules;
}

function requireSchedulable(name: string, { policy }: JobDefinition): void {
  refuseDebounced(policy, `Schedule "${name}"`, "each tick needs a job of its own");
}

export async function prepareSchedule(declared: DeclaredSchedule, keyring: Keyring): Promise<Schedule> {
  requireSchedulable(declared.name, declared.job);
  try {
    const { input, refs, groupKey } = await checkInput(declared.job, declared.input, keyring, true);
    const { name, queue, priority } = declared.job.policy;
    return { name: declared.name, policy: declared.policy, job: { name, queue, priority, input, refs, groupKey } };
  } catch (cause) {
    if (!(cause instanceof InvalidInputError)) throw cause;
    throw new InvalidInputError(`Schedule "${declared.name}": ${cause.message}`, { cause });
  }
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
