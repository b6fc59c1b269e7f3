import type { Settings } from "../client/config.js";
import { UsageError } from "../core/errors.js";
import { optional, readDurationAtLeast, readInteger, readOptions } from "../core/options.js";
import { pickCanaries, planRequeue, type RequeuePlan } from "../core/requeue-plan.js";
import {
  describeRewind,
  isSpent,
  type RecordedStep,
  type Rewind,
  readRewind,
  refuseUnknownStep,
} from "../core/rewind.js";
import { lastAttemptBeforeRequeue, type NewAuditEntry } from "../store/audit.js";
import type { Death } from "../store/dead-letter-search.js";
import { type DeadLetter, lastAttemptId, replaceDeadInput, reviveDeadLetters } from "../store/dead-letters.js";
import { countLiveRunners } from "../store/definitions.js";
import { stepsInDoubt } from "../store/endings.js";
import { keyHolders, lockKeys, type NamedKey } from "../store/keys.js";
import { readEnclosingSteps, readStepNames, readSteps, rewindJobs } from "../store/rewind.js";
import type { Database } from "../store/store.js";
import type { Work } from "../store/work.js";
import type { CanaryResult, RequeueResult } from "./api.js";
import { readAttribution } from "./attribution.js";
import { awaitCanaries, type CanaryOptions, type CanaryWatch, canaryResult, noWorkerVerdict } from "./canary.js";
import { Change, type ChangeMode, idsOf, readChangeMode } from "./change.js";
import { type Correction, prepareCorrection } from "./correction.js";
import { deadChangeOptions, selectDeaths, takeDeadLetters } from "./dead-letters.js";
import { describeSelection, readIds, requireDeadSelection } from "./selection.js";

const CALL = "dead.requeue";
const optionNames = [...deadChangeOptions, "canary", "canaryTimeout", "input", "fromStart", "fromStep"] as const;

interface Request {
  db: Database;
  entry: NewAuditEntry;
  mode: ChangeMode;
  correction: Correction | null;
  rewind: Rewind | null;
}

export async function requeue(db: Database, settings: Settings, options: unknown): Promise<RequeueResult> {
  const given = readOptions(options, CALL, optionNames);
  const selection = requireDeadSelection(given, CALL);
  const mode = readChangeMode(given, CALL);
  const canaryOptions = readCanaryOptions(given);
  const rewind = readRewind(given, CALL);

  const selected = await db.read(() => selectDeaths(selection));
  if (rewind?.step && selected.deaths.length > 0) {
    const known = await db.read(() => readStepNames(idsOf(selected.deaths)));
    refuseUnknownStep(rewind, known, "The selected dead letters have");
  }
  const correction = given.input === undefined ? null : await prepareCorrection(db, settings, selected, given.input);
  const entry = {
    action: "requeue",
    subject: describeSelection(selection.filter),
    detail: [correction?.description, rewind && describeRewind(rewind)].filter(Boolean).join("; ") || null,
    ...readAttribution(given, CALL, correction?.secretValues),
  };
  const run = new Requeue({ db, entry, mode, correction, rewind });
  run.change.skip(selected.skipped);
  let canary: CanaryResult | null = null;
  if (canaryOptions && !mode.dryRun) canary = await run.releaseWithCanaries(selected.deaths, canaryOptions);
  else await run.release(selected.deaths);
  return { ...run.change.result, canary };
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
  private readonly keysUsed = new Map<string, string>();

  constructor(private readonly request: Request) {
    this.change = new Change(request.db, request.entry, request.mode);
  }

  release(deaths: readonly Death[]): Promise<void> {
    return this.change.inBatches(
      deaths,
      (batch) => this.requeueBatch(batch),
      (done) => {
        for (const [key, id] of done.keysUsed) this.keysUsed.set(key, id);
      },
    );
  }

  async releaseWithCanaries(deaths: readonly Death[], options: CanaryOptions): Promise<CanaryResult | null> {
    const { db } = this.request;
    const ready = await this.withoutObstacles(deaths);
    if (typeof options.canaries !== "number") {
      const ids = options.canaries;
      const tried = new Set(ids);
      const rest = ready.filter((death) => !tried.has(death.id));
      const sinceAttempt = await db.read(() => lastAttemptBeforeRequeue(ids));
      return await this.releaseAfter({ ids, sinceAttempt, timeoutMs: options.timeoutMs }, rest);
    }
    if (ready.length === 0) return null;
    const runners = await db.read(countLiveRunners);
    const unserved = [...new Set(ready.map((death) => death.name))].filter((name) => !runners.has(name));
    if (unserved.length > 0) return canaryResult(noWorkerVerdict(unserved), [], ready.length);

    const canaries = new Set(pickCanaries(ready, options.canaries));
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

  /** A dry run, so that no canary's place goes to a dead letter that would be skipped. */
  private async withoutObstacles(deaths: readonly Death[]): Promise<Death[]> {
    const rehearsal = new Requeue({ ...this.request, mode: { dryRun: true } });
    await rehearsal.release(deaths);
    this.change.skip(rehearsal.change.result.skipped);
    const ready = new Set(rehearsal.change.result.ids);
    return deaths.filter((death) => ready.has(death.id));
  }

  private *requeueBatch(batch: readonly Death[]) {
    const { db, mode, correction, rewind } = this.request;
    const { letters, skipped } = yield* takeDeadLetters(batch, mode.dryRun);
    if (!mode.dryRun) yield* lockKeys(db.dialect, keysOf(letters));
    const plan = yield* readRequeuePlan(letters, this.keysUsed, rewind);
    if (!mode.dryRun) {
      if (correction) for (const id of plan.ids) yield* replaceDeadInput(id, correction);
      yield* reviveDeadLetters(plan.ids);
      if (rewind) yield* rewindJobs(plan.ids, rewind);
    }
    return { ...plan, skipped: [...skipped, ...plan.skipped] };
  }
}

/** Which of these dead letters could be requeued now, and what stands in the way of the others. */
export function* readRequeuePlan(
  letters: readonly Omit<DeadLetter, "endedAt">[],
  keysUsed: ReadonlyMap<string, string> = new Map(),
  rewind: Rewind | null = null,
): Work<RequeuePlan> {
  const holders = yield* keyHolders(keysOf(letters));
  const named = rewind?.step ? yield* readSteps(idsOf(letters), rewind.step) : [];
  const spentSteps = new Map<string, RecordedStep>();
  for (const step of named) {
    const spent = [step, ...(yield* readEnclosingSteps(step))].find(isSpent);
    if (spent) spentSteps.set(step.jobId, spent);
  }
  return planRequeue(letters, { holders, stepsInDoubt: yield* stepsInDoubt(idsOf(letters)), spentSteps, keysUsed });
}

export function keysOf(letters: readonly Pick<DeadLetter, "name" | "key">[]): NamedKey[] {
  return letters.flatMap(({ name, key }) => (key === null ? [] : [{ name, key }]));
}
