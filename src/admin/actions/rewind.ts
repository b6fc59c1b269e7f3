import { UsageError } from "../../base/errors.js";
import { didYouMean, orNull, type Read, type Readers, readFlag, readName } from "../../base/options.js";
import { command, listSome } from "../../base/phrases.js";
import type { StoredValue } from "../../base/values/stored-value.js";
import { notifyDue } from "../../db/notifications.js";
import { allOf, inIds, sql } from "../../db/sql.js";
import { inChunks, rows, run, type Work } from "../../db/work.js";
import type { Hooks } from "../../engine/hooks.js";
import { trailOf } from "../../engine/run/steps/path.js";
import { settleOnceKey } from "../../engine/run/steps/queries.js";
import { reasonForNoResult } from "../../engine/run/steps/stored-result.js";
import type { RewindOptions } from "../dead-api.js";
import { rewindWaits } from "./wait-steps.js";

const NAMES_SHOWN = 20;

/** Where a job starts again, when that is not where it stopped. A null `step` is the very start. */
export interface Rewind {
  step: string | null;
}

/** What the journal says of one step of one job. */
export interface RecordedStep {
  jobId: string;
  name: string;
  position: number;
  atMostOnce: boolean;
  finished: boolean;
  /** It finished with a result that could not be stored, or was marked done without one. */
  lacksResult: boolean;
  parent: string | null;
  /** A wait that has called jobs, which have had their effect as soon as it started. */
  calls: boolean;
}

export const rewindReaders = { fromStart: readFlag, fromStep: orNull(readName) } satisfies Readers<RewindOptions>;

export function rewindOf({ fromStart, fromStep: step }: Read<typeof rewindReaders>, call: string): Rewind | null {
  if (!fromStart) return step === null ? null : { step };
  if (step !== null) throw new UsageError(`${call}: fromStart and fromStep each say where to start. Give one of them.`);
  return { step };
}

/** `who` begins the sentence, as in "Job 7 has". */
export function refuseUnknownStep({ step }: Rewind, known: readonly string[], who: string): void {
  if (step === null || known.includes(step)) return;
  const listed = known.length > 0 ? `The steps on record are ${quoteNames(known)}.` : "";
  const hint = didYouMean(step, known);
  throw new UsageError(`${who} no step "${step}" on record. ${listed || "No step has started."}${hint}`);
}

/** A rewind leaves such a step's record alone, so that its effect is not repeated. */
export function isSpent(step: RecordedStep): boolean {
  return step.atMostOnce && step.finished;
}

/** The steps of the same job that a step ran inside, from the innermost. Their stored results would keep it from running. */
export function enclosingSteps(step: RecordedStep, steps: readonly RecordedStep[]): RecordedStep[] {
  const others = steps.filter((other) => other !== step);
  const parent = others.find(({ jobId, name }) => jobId === step.jobId && name === step.parent);
  return parent ? [parent, ...enclosingSteps(parent, others)] : [];
}

export function namesOf(steps: readonly { name: string }[]): string[] {
  return steps.map((step) => step.name);
}

export function describeRewind({ step }: Rewind): string {
  return step === null ? "from the start" : `from the step "${step}"`;
}

/** Why a job cannot simply start from this step. */
export function describeSpentStep({ jobId, name }: RecordedStep): string {
  return (
    `Job ${jobId} has finished "${name}", a step that must not run twice. To repeat it all the same: ` +
    `${command("jobs", "restart", jobId, "--from-step", name, "--run-again")}.`
  );
}

export function quoteNames(names: readonly string[]): string {
  const quoted = names.map((name) => `"${name}"`);
  return listSome(quoted, NAMES_SHOWN);
}

/** The steps of these jobs in the order in which they started; with `name`, only the steps called that. */
export function* readSteps(ids: readonly string[], name?: string): Work<RecordedStep[]> {
  type Row = Omit<RecordedStep, "atMostOnce" | "finished" | "lacksResult" | "calls"> & {
    trail: string | null;
    atMostOnce: number;
    mark: string | null;
    endedAt: number | null;
  };
  const steps = yield* rows<Row>(sql`
    select cast(s.job_id as text) as job_id, name, position, parent, at_most_once, ended_at, trail,
      substr(value, 1, 1) as mark from jobwarden.journal s
    where s.job_id ${inIds(ids)} and kind = 'step' and ${allOf(name !== undefined && sql`name = ${name}`)}
    order by s.job_id, position`);
  return steps.map(({ endedAt, mark, trail, ...step }) => ({
    ...step,
    calls: trailOf({ trail }).wait === "jobs",
    atMostOnce: step.atMostOnce === 1,
    finished: endedAt !== null,
    lacksResult: mark !== null && reasonForNoResult({ text: mark, secrets: null }) !== null,
  }));
}

export function* readEnclosingSteps(step: RecordedStep): Work<RecordedStep[]> {
  return step.parent === null ? [] : enclosingSteps(step, yield* readSteps([step.jobId]));
}

/** Each name once, however many of the jobs have the step. */
export function* readStepNames(ids: readonly string[]): Work<string[]> {
  const found = yield* inChunks(ids, 5_000, (chunk) =>
    rows<{ name: string }>(sql`
      select name from jobwarden.journal where job_id ${inIds(chunk)} and kind = 'step'
      group by name order by min(position), name`),
  );
  return [...new Set(namesOf(found.flat()))];
}

/**
 * Forgets the results, waits and failures from the step on, the checkpoint and the progress of locked, waiting jobs. A job that never
 * reached the step is left alone. What guards against a repeated effect stays: the records of `atMostOnce` steps, once
 * keys and follow-ups. So does an unfinished step, by which the next attempt knows to evict a frozen transaction.
 */
export function* rewindJobs(ids: readonly string[], { step }: Rewind, hooks: readonly Hooks[]): Work<void> {
  const named = step === null ? [] : yield* readSteps(ids, step);
  const starts = step === null ? ids.map((jobId) => ({ jobId, position: 0 })) : named;
  for (const inner of named) {
    for (const outer of yield* readEnclosingSteps(inner)) {
      if (outer.finished && !isSpent(outer)) yield* forgetRecord(outer);
    }
  }
  for (const position of new Set(starts.map((start) => start.position))) {
    const own = starts.filter((start) => start.position === position).map((start) => start.jobId);
    yield* rewindWaits(own, position, hooks);
    const jobs = inIds(own);
    yield* run(sql`
      delete from jobwarden.journal where job_id ${jobs} and (kind = 'checkpoint'
        or (kind in ('failure', 'excused') and position >= ${position})
        or (kind = 'step' and position >= ${position} and at_most_once = 0 and ended_at is not null))`);
    yield* run(sql`update jobwarden.jobs set progress = null where id ${jobs}`);
  }
}

/** Settles a step in doubt, and its once key: as finished with `value`, or with null as never begun. */
export function* settleStep({ jobId, name }: RecordedStep, value: StoredValue | null): Work<void> {
  const settled = value
    ? sql`ended_at = jobwarden.now(), value = ${value.text}, secrets = ${value.secrets}`
    : sql`at_most_once = 0`;
  yield* run(sql`update jobwarden.journal set ${settled} where job_id = ${jobId} and kind = 'step' and name = ${name}`);
  yield* settleOnceKey(jobId, name, value);
}

/** Gives a finished step the result that it lacks, also under a once key that this job has used. */
export function* supplyResult({ jobId, name }: RecordedStep, { text, secrets }: StoredValue): Work<void> {
  const supplied = sql`set value = ${text}, secrets = ${secrets} where job_id = ${jobId}`;
  yield* run(sql`update jobwarden.journal ${supplied} and kind = 'step' and name = ${name}`);
  yield* run(sql`
    update jobwarden.once_keys ${supplied} and step = ${name}
      and done_at >= (select min(started_at) from jobwarden.journal where job_id = ${jobId})`);
}

function* forgetRecord({ jobId, name }: RecordedStep): Work<void> {
  yield* run(sql`delete from jobwarden.journal where job_id = ${jobId} and kind = 'step' and name = ${name}`);
}

/** Lets a waiting job run a finished step again, even one that is `atMostOnce` or whose once key this job has used. */
export function* forgetStep(step: RecordedStep): Work<void> {
  const { jobId, name } = step;
  yield* forgetRecord(step);
  // The time keeps the search on the index, and away from the keys of all earlier jobs.
  yield* run(sql`
    delete from jobwarden.once_keys where job_id = ${jobId} and step = ${name}
      and done_at >= (select created_at from jobwarden.jobs where id = ${jobId})`);
}

/** The job must be locked and waiting. One that is due already keeps its place. A person wants it run, so it no longer expires. */
export function* makeDue(id: string): Work<void> {
  yield* run(
    sql`update jobwarden.jobs set run_at = jobwarden.now(), suspended = 0 where id = ${id} and run_at > jobwarden.now()`,
  );
  yield* run(sql`update jobwarden.jobs set expire_ms = null where id = ${id} and expire_ms is not null`);
  yield* notifyDue([id]);
}
