import { UsageError } from "../../base/errors.js";
import { toId } from "../../base/ids.js";
import { optional, readName, readOptions } from "../../base/options.js";
import { command } from "../../base/phrases.js";
import type { StoredValue } from "../../base/values/stored-value.js";
import { notifyLook } from "../../db/notifications.js";
import { databaseTime, type Work } from "../../db/work.js";
import { readSuperseded } from "../../engine/enqueue/superseded.js";
import { readJobPolicies } from "../../engine/job/definitions.js";
import { keepValue } from "../../engine/run/steps/stored-result.js";
import { requireKeyForSecrets, type Settings } from "../../engine/settings.js";
import { endAttempts } from "../../engine/settle/end-attempts.js";
import { warnOfOnDead } from "../../engine/settle/on-dead.js";
import { type LockedJob, lockJobs } from "../../engine/settle/queries.js";
import { type Answer, readAnswer } from "../../engine/settle/review.js";
import { guardSteps, noteAnswered, readReviews } from "../../engine/settle/review-queries.js";
import type { RestartResult, SkippedJob } from "../api.js";
import { type DeadLetter, lockDeadLetter } from "../dead-letters/queries.js";
import { reviewObstacle } from "../dead-letters/requeue-plan.js";
import { attributionOptions, readAttribution } from "./attribution.js";
import { addJobsToAuditEntry, insertAuditEntry } from "./audit.js";
import { type Context, explainMissing } from "./change.js";
import { markedDone, planRevival, revive } from "./revive.js";
import {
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
} from "./rewind.js";
import { forgetStep, makeDue, readSteps, rewindJobs, settleStep, supplyResult } from "./rewind-queries.js";
import { readDigits } from "./selection.js";

const CALL = "jobs.restart";

interface Request {
  id: string;
  rewind: Rewind | null;
  answer: Answer | null;
  /** What the step that is marked done returned. */
  result: { value: unknown } | null;
  step: string | null;
  actor: string;
  reason: string | null;
}

/** What there is to decide about a job. */
interface Situation {
  steps: readonly RecordedStep[];
  dead: boolean;
  /** The steps in doubt. Empty if the review is about the whole job, and null with no review. */
  doubts: readonly string[] | null;
  superseded: boolean;
}

/** What a request comes to for the job. */
interface Plan {
  /** The step in doubt that the request settles. */
  settle?: RecordedStep;
  /** The answer to a review that is about the whole job. */
  whole?: Answer;
  /** The finished step that runs again whatever guards it. */
  repeat?: RecordedStep;
  /** The finished step that gets the request's result. */
  supply?: RecordedStep;
  /** The job runs although a newer input has superseded it. */
  evenIfSuperseded?: boolean;
}

interface Released {
  obstacle?: SkippedJob;
  warnings?: string[];
}

export async function restartJob(context: Context, id: unknown, options: unknown): Promise<RestartResult> {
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
    answer: readAnswer(given, CALL),
    result: given.result === undefined ? null : { value: given.result },
    step: optional(given.step, (name) => readName(name, `${CALL}: step`)),
    ...readAttribution(given, CALL),
  };
  if ((request.result && request.answer !== "mark-done") || (request.step !== null && !request.result)) {
    throw new UsageError(`${CALL}: result goes with markDone, and step names the one that gets the result.`);
  }
  return await context.db.write(() => restart(context, request));
}

function* restart(context: Context, request: Request): Work<RestartResult> {
  const { id, rewind } = request;
  const job = toId(id) === null ? undefined : ((yield* lockJobs([id], "wait"))[0] ?? (yield* lockDeadLetter(id)));
  if (!job) return yield* refuseMissing(id);
  const steps = yield* readSteps([id]);
  const names = steps.map((step) => step.name);
  if (rewind) refuseUnknownStep(rewind, names, `Job ${id} has`);
  const dead = "endedAt" in job;
  const review = dead ? (yield* readReviews([id])).get(id) : undefined;
  const underWay = steps.filter(isInDoubt).map((step) => step.name);
  const doubts = review?.steps ?? (underWay.length > 0 ? underWay : null);
  const superseded = dead && (yield* readSuperseded([id])).has(id);
  const plan = planRestart(request, { steps, dead, doubts, superseded });
  if ("reason" in plan) return refusal(plan);

  const { settle, whole, repeat, supply } = plan;
  const markDone = request.answer === "mark-done";
  const result = request.result && (yield* keepGivenResult(request.result.value, job.name, context.settings));
  if (settle && review) yield* guardSteps(id, review);
  if (settle) yield* settleStep(settle, markDone ? (result ?? markedDone(settle)) : null);
  // The answer is kept even if the job cannot go on yet, since other jobs may wait for the step's once key.
  if (whole === "run-again" || (settle && doubts?.length === 1)) yield* noteAnswered(id);
  if (supply && result) yield* supplyResult(supply, result);
  const decided = settle ?? supply;
  const decision = decided
    ? `"${decided.name}" ${markDone ? "is marked done" : "will run again"}`
    : whole === "run-again" && "The review is answered";
  const { obstacle, warnings = [] } = dead ? yield* requeue(context, job, request, plan) : yield* release(job);
  if (obstacle) {
    if (decision || !dead) yield* audit(request, [decision, "left as a dead letter"]);
    return refusal({ ...obstacle, message: decision ? `${decision}. ${obstacle.message}` : obstacle.message });
  }
  if (whole === "mark-done") {
    yield* audit(request, ["closed as succeeded"]);
    const message = `Job ${id} is marked done and closed as succeeded. Nothing more of it runs.`;
    return { id, restarted: false, reason: null, message };
  }

  if (rewind) yield* rewindJobs([id], rewind);
  if (repeat) yield* forgetStep(repeat);
  yield* audit(request, [
    decision,
    rewind && describeRewind(rewind),
    repeat && `"${repeat.name}" will run again`,
    plan.evenIfSuperseded && "though it is superseded",
  ]);
  const course = describeCourse(rewind, steps, yield* readSteps([id]));
  const sentences = [`Restarted job ${id}.`, decision && `${decision}.`, ...course, ...warnings];
  return { id, restarted: true, reason: null, message: sentences.filter(Boolean).join(" ") };
}

function planRestart(request: Request, { steps, dead, doubts, superseded }: Situation): Plan | SkippedJob {
  const { id, rewind, answer } = request;
  const doubt = steps.find((step) => step.name === doubts?.[0]);
  const named = steps.find((step) => step.name === rewind?.step && step.finished);
  if (named && isSpent(named) && answer !== "run-again")
    return { id, reason: "step-done", message: describeSpentStep(named) };
  const guard = named && enclosingSteps(named, steps).find(isSpent);
  if (guard)
    return { id, reason: "step-done", message: `"${named.name}" ran inside another step. ${describeSpentStep(guard)}` };
  if (request.result && (!doubt || (request.step ?? doubt.name) !== doubt.name)) return planSupply(request, steps);
  if (answer === null) return {};
  // Whatever a person has found out about the step may be overtaken for as long as its attempt holds the job.
  if (doubt && !dead) {
    const message =
      `Job ${id} is still running "${doubt.name}". Stop it with ${command("jobs", "restart", id)}, ` +
      "and only then check whether the step took effect.";
    return { id, reason: "wrong-state", message };
  }
  const repeat = answer === "run-again" ? named : undefined;
  if (doubts) return doubt ? { settle: doubt, repeat } : { whole: answer, repeat };
  // Only with no review open, so that an answer to one never lets an old input run as well.
  const evenIfSuperseded = superseded && answer === "run-again";
  if (repeat || evenIfSuperseded) return { repeat, evenIfSuperseded };
  const message = `Job ${id} has no step in doubt and no open review, so there is nothing to decide. See ${command("why", id)}.`;
  return { id, reason: "wrong-state", message };
}

function planSupply({ id, step }: Request, steps: readonly RecordedStep[]): Plan | SkippedJob {
  const lacking = steps.filter((each) => each.lacksResult);
  const [supply, other] = lacking.filter(({ name }) => name === (step ?? name));
  if (supply && !other) return { supply };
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

/** Makes a running or waiting job due. An attempt whose effect is in doubt leaves a dead letter for review instead. */
function* release(job: LockedJob): Work<Released> {
  const { id } = job;
  if (job.worker !== null) {
    // A restart is no failure, so no retry policy is needed.
    yield* endAttempts([{ job, report: { outcome: "restarted" }, abandoned: true }], () => undefined);
    // The worker aborts an attempt that it no longer holds.
    yield* notifyLook();
    const review = (yield* readReviews([id])).get(id);
    if (review) return { obstacle: reviewObstacle(id, review) };
  }
  yield* makeDue(id);
  return {};
}

function* requeue({ db, settings }: Context, letter: DeadLetter, request: Request, plan: Plan): Work<Released> {
  const closes = plan.whole === "mark-done";
  const revival = yield* planRevival([letter], {
    lock: db.dialect,
    // Any other answer is on record by now, and must not count for the next step in doubt too.
    answer: closes ? "mark-done" : null,
    rewind: closes ? request.rewind : null,
    evenIfSuperseded: plan.evenIfSuperseded,
  });
  yield* revive(revival, request.reason, settings.hooks);
  const stopped = revival.pendingOnDead.length > 0 ? ["Its unfinished onDead is called off."] : [];
  const warnings = [...warnOfOnDead(revival.actedOnDead, yield* databaseTime()), ...stopped];
  return { obstacle: revival.skipped[0], warnings };
}

function* audit(request: Request, details: readonly (string | false | null | undefined)[]): Work<void> {
  const { id, actor, reason, answer } = request;
  const action = answer ?? "restart";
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
