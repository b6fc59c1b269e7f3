import { UsageError } from "../../base/errors.js";
import { optional, readDurationAtLeast, readFlag, readInteger, readOptions } from "../../base/options.js";
import { counted } from "../../base/phrases.js";
import { databaseTime } from "../../db/work.js";
import { countLiveRunners } from "../../engine/job/definitions.js";
import { type OnDeadRun, warnOfOnDead } from "../../engine/settle/on-dead.js";
import { type Answer, readAnswer } from "../../engine/settle/review.js";
import { readAttribution } from "../actions/attribution.js";
import { lastAttemptBeforeRequeue, type NewAuditEntry } from "../actions/audit.js";
import { Change, type ChangeMode, type Context, idsOf, readChangeMode } from "../actions/change.js";
import { answerSteps, planRevival, revive } from "../actions/revive.js";
import { describeRewind, type Rewind, readRewind, refuseUnknownStep } from "../actions/rewind.js";
import { readStepNames, rewindJobs } from "../actions/rewind-queries.js";
import { describeSelection, readIds, requireDeadSelection } from "../actions/selection.js";
import type { CanaryResult, RequeueResult } from "../api.js";
import { awaitCanaries, type CanaryOptions, type CanaryWatch, canaryResult, noWorkerVerdict } from "./canary.js";
import { type Correction, prepareCorrection } from "./correction.js";
import { deadChangeOptions, selectDeaths, takeDeadLetters } from "./dead-letters.js";
import type { Death } from "./queries.js";
import { lastAttemptId, replaceDeadInput } from "./queries.js";
import { nothingSoFar, pickCanaries } from "./requeue-plan.js";

const CALL = "dead.requeue";
const optionNames = [
  ...deadChangeOptions,
  "canary",
  "canaryTimeout",
  "input",
  "fromStart",
  "fromStep",
  "keepSteps",
  "markDone",
  "runAgain",
] as const;

const answerDetails: Record<Answer, string> = {
  "mark-done": "what was in doubt is marked done",
  "run-again": "what was in doubt runs again",
};

interface Request extends Context {
  entry: NewAuditEntry;
  mode: ChangeMode;
  correction: Correction | null;
  rewind: Rewind | null;
  answer: Answer | null;
}

export async function requeue({ db, settings }: Context, options: unknown): Promise<RequeueResult> {
  const given = readOptions(options, CALL, optionNames);
  const selection = requireDeadSelection(given, CALL);
  const mode = readChangeMode(given, CALL);
  const canaryOptions = readCanaryOptions(given);
  const rewind = readRewind(given, CALL);
  const answer = readAnswer(given, CALL);
  const keepSteps = readFlag(given.keepSteps, `${CALL}: keepSteps`);
  if (keepSteps && (rewind || given.input === undefined)) {
    throw new UsageError(`${CALL}: keepSteps goes with a corrected input, in place of fromStart or fromStep.`);
  }

  const selected = await db.read(() => selectDeaths(selection));
  if (rewind?.step && selected.deaths.length > 0) {
    const known = await db.read(() => readStepNames(idsOf(selected.deaths)));
    refuseUnknownStep(rewind, known, "The selected dead letters have");
  }
  const correction =
    given.input === undefined
      ? null
      : await prepareCorrection(db, settings, selected, { input: given.input, rewind, keepSteps });
  const entry = {
    action: "requeue",
    subject: describeSelection(selection.filter),
    detail:
      [
        correction?.description,
        keepSteps && "kept the finished steps",
        rewind && describeRewind(rewind),
        answer && answerDetails[answer],
      ]
        .filter(Boolean)
        .join("; ") || null,
    ...readAttribution(given, CALL, correction?.secretValues),
  };
  const run = new Requeue({ db, settings, entry, mode, correction, rewind, answer });
  run.change.skip(selected.skipped);
  let canary: CanaryResult | null = null;
  if (canaryOptions && !mode.dryRun) canary = await run.releaseWithCanaries(selected.deaths, canaryOptions);
  else await run.release(selected.deaths);
  const { markedDone } = run;
  const warnings = await run.warnings();
  return {
    ...run.change.result,
    canary,
    ...(markedDone.length > 0 && { markedDone }),
    ...(warnings.length > 0 && { warnings }),
  };
}

function readCanaryOptions(given: { canary?: unknown; canaryTimeout?: unknown }): CanaryOptions | null {
  if (given.canary === undefined && given.canaryTimeout !== undefined) {
    throw new UsageError(`${CALL}: canaryTimeout has no effect without canary. Say how many jobs to try first.`);
  }
  return optional(given.canary, (canary) => ({
    canaries: Array.isArray(canary) ? readCanaryIds(canary) : readInteger(canary, `${CALL}: canary`, 1, 10_000),
    timeoutMs: readDurationAtLeast(given.canaryTimeout ?? "5m", `${CALL}: canaryTimeout`, 1),
  }));
}

function readCanaryIds(given: unknown[]): string[] {
  const { asked, ids } = readIds(given, `${CALL}: canary`);
  if (ids?.length === asked.length && ids.length > 0 && ids.length <= 10_000) return ids;
  throw new UsageError(`${CALL}: canary must be a count, or the canary.ids of a result that timed out.`);
}

class Requeue {
  readonly change: Change;
  readonly markedDone: string[] = [];
  private readonly soFar = nothingSoFar();
  private readonly actedOnDead: OnDeadRun[] = [];
  private stoppedOnDead = 0;

  constructor(private readonly request: Request) {
    this.change = new Change(request.db, request.entry, request.mode);
  }

  release(deaths: readonly Death[]): Promise<void> {
    return this.change.inBatches(
      deaths,
      (batch) => this.requeueBatch(batch),
      (done) => {
        for (const [key, id] of done.keysUsed) this.soFar.keysUsed.set(key, id);
        for (const id of done.released) this.soFar.released.add(id);
        this.markedDone.push(...done.done);
        this.actedOnDead.push(...done.actedOnDead);
        this.stoppedOnDead += done.pendingOnDead.length;
      },
    );
  }

  async warnings(): Promise<string[]> {
    const { db, correction } = this.request;
    const acted = this.actedOnDead.length > 0 ? warnOfOnDead(this.actedOnDead, await db.read(databaseTime)) : [];
    const stopped = `The requeue calls off the unfinished onDead of ${counted(this.stoppedOnDead, "job")}.`;
    return [...acted, ...(this.stoppedOnDead > 0 ? [stopped] : []), ...(correction?.warnings ?? [])];
  }

  async releaseWithCanaries(deaths: readonly Death[], options: CanaryOptions): Promise<CanaryResult | null> {
    const { db } = this.request;
    const { ready, runnable } = await this.withoutObstacles(deaths);
    if (typeof options.canaries !== "number") {
      const ids = options.canaries;
      const tried = new Set(ids);
      const rest = ready.filter((death) => !tried.has(death.id));
      const sinceAttempt = await db.read(() => lastAttemptBeforeRequeue(ids));
      return await this.releaseAfter({ ids, sinceAttempt, timeoutMs: options.timeoutMs }, rest);
    }
    if (runnable.length === 0) {
      await this.release(ready);
      return null;
    }
    const runners = await db.read(countLiveRunners);
    const unserved = [...new Set(runnable.map((death) => death.name))].filter((name) => !runners.has(name));
    if (unserved.length > 0) return canaryResult(noWorkerVerdict(unserved), [], ready.length);

    const canaries = new Set(pickCanaries(runnable, options.canaries));
    const rest = ready.filter((death) => !canaries.has(death));
    const sinceAttempt = await db.read(lastAttemptId);
    await this.release([...canaries]);
    const ids = [...this.change.result.ids];
    return await this.releaseAfter({ ids, sinceAttempt, timeoutMs: options.timeoutMs }, rest);
  }

  private async releaseAfter(watch: CanaryWatch, rest: readonly Death[]): Promise<CanaryResult> {
    const ids = [...watch.ids];
    const verdict = await awaitCanaries(this.request.db, watch, this.request.mode.onProgress);
    if (verdict.outcome !== "passed") return canaryResult(verdict, ids, rest.length);
    await this.release(rest);
    return canaryResult(verdict, ids, 0);
  }

  /** A dry run, so that no canary's place goes to a dead letter that would be skipped, or closed without running. */
  private async withoutObstacles(deaths: readonly Death[]): Promise<{ ready: Death[]; runnable: Death[] }> {
    const rehearsal = new Requeue({ ...this.request, mode: { dryRun: true } });
    await rehearsal.release(deaths);
    this.change.skip(rehearsal.change.result.skipped);
    const ready = deaths.filter((death) => rehearsal.soFar.released.has(death.id));
    const closed = new Set(rehearsal.markedDone);
    return { ready, runnable: ready.filter((death) => !closed.has(death.id)) };
  }

  private *requeueBatch(batch: readonly Death[]) {
    const { db, settings, entry, mode, correction, rewind, answer } = this.request;
    const { letters, skipped } = yield* takeDeadLetters(batch, mode.dryRun);
    const lock = mode.dryRun ? null : db.dialect;
    const plan = yield* planRevival(letters, {
      lock,
      answer,
      rewind,
      corrected: correction !== null,
      soFar: this.soFar,
    });
    if (!mode.dryRun) {
      if (answer) yield* answerSteps(plan, answer);
      if (correction) for (const id of plan.requeue) yield* replaceDeadInput(id, correction);
      yield* revive(plan, entry.reason, settings.hooks);
      if (rewind) yield* rewindJobs(plan.requeue, rewind);
    }
    return { ...plan, ids: [...plan.released], skipped: [...skipped, ...plan.skipped] };
  }
}
