import { UsageError } from "../../base/errors.js";
import { didYouMean, orNull, type Read, type Readers, readFlag, readName } from "../../base/options.js";
import { command, listSome } from "../../base/phrases.js";
import type { RewindOptions } from "../dead-api.js";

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

export function isInDoubt(step: RecordedStep): boolean {
  return step.atMostOnce && !step.finished;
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
  return listSome(
    names.map((name) => `"${name}"`),
    NAMES_SHOWN,
  );
}
