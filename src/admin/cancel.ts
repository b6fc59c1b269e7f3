import { UsageError } from "../core/errors.js";
import { describeCancelledStep } from "../core/explain-job.js";
import { optional, readName, readOptions, readText } from "../core/options.js";
import { applyEndings, lockJobs, stepsInDoubt } from "../store/endings.js";
import { hintLook } from "../store/hints.js";
import { findUnfinished, type UnfinishedFilter } from "../store/job-search.js";
import type { Database } from "../store/store.js";
import type { Work } from "../store/work.js";
import { endAttempts } from "../worker/end-attempts.js";
import type { CancelResult, SkippedJob } from "./api.js";
import { attributionOptions, readAttribution } from "./attribution.js";
import { type Batch, Change, explainMissing, idsOf, notSelected } from "./change.js";
import { describeSelection, readIds, readRefsFilter, refuseEmptyLists } from "./selection.js";

const CALL = "jobs.cancel";
const unfinished = ["queued", "running"] as const;

/** Takes options, or an id and then who and why. */
export async function cancelJobs(db: Database, target: unknown, attribution: unknown): Promise<CancelResult> {
  const byId = typeof target !== "object" && target !== undefined;
  if (!byId && attribution !== undefined) {
    throw new UsageError(
      `${CALL}: a second argument goes only with a bare id. Put by and reason beside the selection.`,
    );
  }
  const options = byId ? { ...readOptions(attribution, CALL, attributionOptions), ids: [target] } : target;
  const given = readOptions(options, CALL, ["ids", "name", "key", "refs", ...attributionOptions]);
  const { asked, ids } = readIds(given.ids, CALL);
  const filter: UnfinishedFilter = {
    ids,
    name: optional(given.name, (name) => readName(name, `${CALL}: name`)),
    key: optional(given.key, (key) => readText(key, `${CALL}: key`, 512)),
    refs: readRefsFilter(given.refs, CALL),
  };
  refuseEmptyLists(given, CALL);
  requireSelection(filter);
  const entry = { action: "cancel", subject: describeSelection(filter), detail: null, ...readAttribution(given, CALL) };

  const { selected, skipped } = await db.read(function* () {
    const selected = yield* findUnfinished(filter);
    return {
      selected,
      skipped: yield* explainMissing(asked, selected, { states: unfinished, otherwise: notSelected }),
    };
  });
  const change = new Change(db, entry, { dryRun: false });
  change.skip(skipped);
  const warnings: string[] = [];
  await change.inBatches(
    selected,
    (batch) => cancelBatch(batch, entry.reason),
    (done) => warnings.push(...done.warnings),
  );
  return { ...change.result, warnings };
}

function requireSelection({ ids, name, key, refs }: UnfinishedFilter): void {
  if (key !== null && name === null) {
    throw new UsageError(`${CALL}: a key is unique only among the jobs of one name. Give the name too.`);
  }
  if (ids === null && key === null && refs === null) {
    throw new UsageError(`${CALL}: no jobs are selected. Give ids, or a name with a key, or refs.`);
  }
}

export function* cancelBatch(ids: readonly string[], note: string | null): Work<Batch & { warnings: string[] }> {
  const jobs = yield* lockJobs(ids, "wait");
  const report = { outcome: "cancelled", note } as const;
  const next = { state: "cancelled", deadReason: null, note } as const;
  // A cancelled job is never retried, so no policy is needed.
  yield* endAttempts(
    jobs.flatMap((job) => (job.worker === null ? [] : [{ job, report, abandoned: true }])),
    () => undefined,
  );
  yield* applyEndings(
    jobs.flatMap(({ id, worker }) => (worker === null ? [{ id, attempt: null, next, abandoned: false }] : [])),
  );
  // Workers abort the attempts that they no longer hold, and find the jobs that were waiting for these.
  if (jobs.length > 0) yield* hintLook();
  const cancelled = idsOf(jobs);
  return {
    ids: cancelled,
    skipped: yield* explainMissing(ids, cancelled, { states: unfinished, otherwise: movedOn }),
    warnings: [...(yield* stepsInDoubt(cancelled))].map(([id, step]) => describeCancelledStep(id, step)),
  };
}

function movedOn(id: string): SkippedJob {
  return { id, reason: "wrong-state", message: `Job ${id} died and was requeued meanwhile. Cancel it again.` };
}
