import { requireKeyForSecrets, type Settings } from "../client/config.js";
import { UsageError } from "../core/errors.js";
import { toId } from "../core/ids.js";
import { optional, readFlag, readName, readOptions } from "../core/options.js";
import { command } from "../core/phrases.js";
import {
  describeDoubt,
  describeRewind,
  describeSpentStep,
  enclosingSteps,
  isInDoubt,
  isSpent,
  quoteNames,
  type RecordedStep,
  type Rewind,
  readRewind,
  refuseUnknownStep,
} from "../core/rewind.js";
import { keepValue, withoutResult } from "../core/step-result.js";
import type { StoredValue } from "../core/stored-value.js";
import { addJobsToAuditEntry, insertAuditEntry } from "../store/audit.js";
import { type DeadLetter, lockDeadLetter, reviveDeadLetters } from "../store/dead-letters.js";
import { readJobPolicies } from "../store/definitions.js";
import { type LockedJob, lockJobs } from "../store/endings.js";
import { hintLook } from "../store/hints.js";
import { lockKeys } from "../store/keys.js";
import { forgetStep, makeDue, readSteps, rewindJobs, settleStep, supplyResult } from "../store/rewind.js";
import type { Dialect } from "../store/sql.js";
import type { Database } from "../store/store.js";
import type { Work } from "../store/work.js";
import { endAttempts } from "../worker/end-attempts.js";
import type { RestartResult, SkippedJob } from "./api.js";
import { attributionOptions, readAttribution } from "./attribution.js";
import { explainMissing } from "./change.js";
import { keysOf, readRequeuePlan } from "./requeue.js";
import { readDigits } from "./selection.js";

const CALL = "jobs.restart";

interface Request {
  id: string;
  rewind: Rewind | null;
  markDone: boolean;
  runAgain: boolean;
  /** What the step that is marked done returned. */
  result: { value: unknown } | null;
  step: string | null;
  actor: string;
  reason: string | null;
}

/** What a request comes to for the steps that the job has. */
interface Plan {
  /** The step in doubt that the request settles. */
  settle: RecordedStep | undefined;
  /** The finished step that runs again whatever guards it. */
  repeat: RecordedStep | undefined;
  /** The finished step that gets the request's result. */
  supply?: RecordedStep;
}

export async function restartJob(
  db: Database,
  settings: Settings,
  id: unknown,
  options: unknown,
): Promise<RestartResult> {
  const given = readOptions(options, CALL, [
    "fromStart",
    "fromStep",
    "markDone",
    "runAgain",
    "result",
    "step",
    ...attributionOptions,
  ]);
  const request = {
    id: readDigits(id, `${CALL}: the first argument`),
    rewind: readRewind(given, CALL),
    markDone: readFlag(given.markDone, `${CALL}: markDone`),
    runAgain: readFlag(given.runAgain, `${CALL}: runAgain`),
    result: given.result === undefined ? null : { value: given.result },
    step: optional(given.step, (name) => readName(name, `${CALL}: step`)),
    ...readAttribution(given, CALL),
  };
  if (request.markDone && request.runAgain) {
    throw new UsageError(`${CALL}: a step is either marked done or run again. Give markDone or runAgain, not both.`);
  }
  if ((request.result && !request.markDone) || (request.step !== null && !request.result)) {
    throw new UsageError(`${CALL}: result goes with markDone, and step names the one that gets the result.`);
  }
  return await db.write(() => restart(db.dialect, settings, request));
}

function* restart(dialect: Dialect, settings: Settings, request: Request): Work<RestartResult> {
  const { id, rewind } = request;
  const job = toId(id) === null ? undefined : ((yield* lockJobs([id], "wait"))[0] ?? (yield* lockDeadLetter(id)));
  if (!job) return yield* refuseMissing(id);
  const steps = yield* readSteps([id]);
  const names = steps.map((step) => step.name);
  if (rewind) refuseUnknownStep(rewind, names, `Job ${id} has`);
  const dead = "endedAt" in job;
  const plan = planRestart(request, steps, dead);
  if ("reason" in plan) return refusal(plan);

  const { settle, repeat, supply } = plan;
  const result = request.result && (yield* keepGivenResult(request.result.value, job.name, settings));
  if (settle) yield* settleStep(settle, request.markDone ? (result ?? markedDone(settle)) : null);
  if (supply && result) yield* supplyResult(supply, result);
  const decided = settle ?? supply;
  const decision = decided && `"${decided.name}" ${request.markDone ? "is marked done" : "will run again"}`;
  const obstacle = dead ? yield* revive(dialect, job) : yield* release(job);
  if (obstacle) {
    if (decided || !dead) yield* audit(request, [decision, "left as a dead letter"]);
    return refusal({ ...obstacle, message: decision ? `${decision}. ${obstacle.message}` : obstacle.message });
  }

  if (rewind) yield* rewindJobs([id], rewind);
  if (repeat) yield* forgetStep(repeat);
  yield* audit(request, [decision, rewind && describeRewind(rewind), repeat && `"${repeat.name}" will run again`]);
  const course = describeCourse(rewind, steps, yield* readSteps([id]));
  const message = [`Restarted job ${id}.`, decision && `${decision}.`, ...course].filter(Boolean).join(" ");
  return { id, restarted: true, reason: null, message };
}

function planRestart(request: Request, steps: readonly RecordedStep[], dead: boolean): Plan | SkippedJob {
  const { id, rewind, markDone, runAgain } = request;
  const doubt = steps.find(isInDoubt);
  const named = steps.find((step) => step.name === rewind?.step && step.finished);
  if (named && isSpent(named) && !runAgain) return { id, reason: "step-done", message: describeSpentStep(named) };
  const guard = named && enclosingSteps(named, steps).find(isSpent);
  if (guard)
    return { id, reason: "step-done", message: `"${named.name}" ran inside another step. ${describeSpentStep(guard)}` };
  if (request.result && (!doubt || (request.step ?? doubt.name) !== doubt.name)) return planSupply(request, steps);
  if (!markDone && !runAgain) return { settle: undefined, repeat: undefined };
  // Whatever a person has found out about the step may be overtaken for as long as its attempt holds the job.
  if (doubt && !dead) {
    const message =
      `Job ${id} is still running "${doubt.name}". Stop it with ${command("jobs", "restart", id)}, ` +
      "and only then check whether the step took effect.";
    return { id, reason: "wrong-state", message };
  }
  const repeat = runAgain ? named : undefined;
  if (doubt || repeat) return { settle: doubt, repeat };
  const message = `Job ${id} has no step in doubt, so there is nothing to decide. See ${command("why", id)}.`;
  return { id, reason: "wrong-state", message };
}

function planSupply({ id, step }: Request, steps: readonly RecordedStep[]): Plan | SkippedJob {
  const lacking = steps.filter((each) => each.lacksResult);
  const [supply, other] = lacking.filter(({ name }) => name === (step ?? name));
  if (supply && !other) return { settle: undefined, repeat: undefined, supply };
  const message =
    lacking.length === 0
      ? `Job ${id} has no step that is in doubt or lacks its result. See ${command("why", id)}.`
      : `Say with --step which step of job ${id} gets the result: ${quoteNames(lacking.map(({ name }) => name))}.`;
  return { id, reason: "wrong-state", message };
}

function* keepGivenResult(result: unknown, name: string, settings: Settings): Work<StoredValue> {
  const policy = settings.jobs.get(name)?.policy ?? (yield* readJobPolicies()).get(name);
  if (policy) requireKeyForSecrets({ policy }, settings);
  return keepValue(result, "The result", {
    keyring: settings.keyring,
    secretPaths: policy?.secrets ?? [],
    secretValues: [],
  });
}

function markedDone({ name }: RecordedStep) {
  return withoutResult(`Step "${name}" was marked done by a person, so it has no result.`);
}

/** Makes a running or waiting job due. An attempt that is inside an `atMostOnce` step leaves a dead letter instead. */
function* release(job: LockedJob): Work<SkippedJob | undefined> {
  const { id } = job;
  if (job.worker !== null) {
    // A restart is no failure, so no retry policy is needed.
    yield* endAttempts([{ job, report: { outcome: "restarted" }, abandoned: true }], () => undefined);
    // The worker aborts an attempt that it no longer holds.
    yield* hintLook();
    const step = job.stepInDoubt;
    if (step !== null) return { id, reason: "step-in-doubt", message: describeDoubt(id, step) };
  }
  yield* makeDue(id);
  return undefined;
}

function* revive(dialect: Dialect, letter: DeadLetter): Work<SkippedJob | undefined> {
  yield* lockKeys(dialect, keysOf([letter]));
  const { ids, skipped } = yield* readRequeuePlan([letter]);
  yield* reviveDeadLetters(ids);
  return skipped[0];
}

function* audit(request: Request, details: readonly (string | null | undefined)[]): Work<void> {
  const { id, actor, reason, markDone, runAgain } = request;
  const action = markDone ? "mark-done" : runAgain ? "run-again" : "restart";
  const detail = details.filter(Boolean).join("; ") || null;
  yield* addJobsToAuditEntry(yield* insertAuditEntry({ action, actor, reason, subject: `job ${id}`, detail }), [id]);
}

function describeCourse(rewind: Rewind | null, before: readonly RecordedStep[], after: readonly RecordedStep[]) {
  if (!rewind) {
    const next = after.find((step) => !step.finished);
    const last = after.findLast((step) => step.finished);
    if (next) return [`It is due now, and resumes at "${next.name}".`];
    return [last ? `It is due now, and resumes after "${last.name}".` : "It is due now."];
  }
  const from = before.find((step) => step.name === rewind.step)?.position ?? 0;
  const kept = after.filter((step) => isSpent(step) && step.position >= from).map((step) => step.name);
  const spared = kept.length > 0 && `What must not run twice stays done: ${quoteNames(kept)}.`;
  return [`It is due now, and runs ${describeRewind(rewind)}.`, spared];
}

function* refuseMissing(id: string): Work<RestartResult> {
  const message = `Job ${id} was requeued by someone else meanwhile. Look at it before you restart it.`;
  const movedOn: SkippedJob = { id, reason: "wrong-state", message };
  const [skipped] = yield* explainMissing([id], [], {
    states: ["queued", "running", "dead"],
    otherwise: () => movedOn,
  });
  return refusal(skipped ?? movedOn);
}

function refusal({ id, reason, message }: SkippedJob): RestartResult {
  return { id, restarted: false, reason, message };
}
