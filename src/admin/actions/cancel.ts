import { UsageError } from "../../base/errors.js";
import { optional, readName, readOptions, readText } from "../../base/options.js";
import { notifyLook } from "../../db/notifications.js";
import type { Database } from "../../db/store.js";
import type { Work } from "../../db/work.js";
import { endAttempts } from "../../engine/settle/end-attempts.js";
import { applyEndings, lockJobs, stepsInDoubt } from "../../engine/settle/queries.js";
import type { CancelResult, SkippedJob } from "../api.js";
import { type Death, dismissDeadLetters, findDeaths, stillDead } from "../dead-letters/queries.js";
import type { AdminHooks, RefsSelection } from "../hooks.js";
import { describeCancelledStep } from "../inspect/explain-job.js";
import { findUnfinished, type UnfinishedFilter } from "../inspect/job-search.js";
import { attributionOptions, readAttribution } from "./attribution.js";
import { insertAuditEntry, type NewAuditEntry } from "./audit.js";
import { type Batch, Change, type Context, explainMissing, idsOf, notSelected } from "./change.js";
import { describeSelection, readIds, readRefsFilter, refuseEmptyLists } from "./selection.js";

const CALL = "jobs.cancel";
const unfinished = ["queued", "running"] as const;
/** A running job can add follow-ups until it is cancelled. More passes than this mean that someone else is enqueueing. */
export const MOST_PASSES = 5;

/** Takes options, or an id and then who and why. */
export async function cancelJobs(context: Context, target: unknown, attribution: unknown): Promise<CancelResult> {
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

  const cancellation = new Cancellation(context, entry);
  if (ids === null) await cancellation.ofAllThatMatch(filter);
  else await cancellation.ofListed(filter, asked);
  return cancellation.result;
}

/** One call of `jobs.cancel`. */
class Cancellation {
  readonly #db: Database;
  readonly #hooks: readonly AdminHooks[];
  readonly #entry: NewAuditEntry;
  readonly #change: Change;
  readonly #warnings: string[] = [];
  #batches = 0;

  constructor({ db, settings }: Context, entry: NewAuditEntry) {
    this.#db = db;
    this.#hooks = settings.hooks;
    this.#entry = entry;
    this.#change = new Change(db, entry, { dryRun: false });
  }

  get result(): CancelResult {
    const { ids, skipped, dryRun } = this.#change.result;
    const done = new Set(ids);
    return {
      ids: [...done].sort((a, b) => a.length - b.length || (a < b ? -1 : 1)),
      // A job that moved on during one pass may have been reached by the next.
      skipped: skipped.filter(({ id }) => !done.has(id)),
      dryRun,
      ...(this.#batches > 0 && { batches: this.#batches }),
      warnings: this.#warnings,
    };
  }

  async ofListed(filter: UnfinishedFilter, asked: readonly string[]): Promise<void> {
    const { selected, skipped } = await this.#db.read(function* () {
      const selected = yield* findUnfinished(filter);
      const expected = { states: unfinished, otherwise: notSelected };
      return { selected, skipped: yield* explainMissing(asked, selected, expected) };
    });
    this.#change.skip(skipped);
    await this.#cancel(selected);
  }

  /** Until it is cancelled, a job can enqueue others or die. So this goes on until it finds nothing more. */
  async ofAllThatMatch(filter: UnfinishedFilter): Promise<void> {
    const { name, key, refs } = filter;
    // The jobs of a batch or a schedule have no key.
    const byRefs = refs !== null && key === null ? { name, refs } : null;
    for (let pass = 0; ; pass++) {
      if (byRefs) await this.#endBatches(byRefs);
      const { selected, deaths } = await this.#db.read(function* () {
        return { selected: yield* findUnfinished(filter), deaths: yield* findDeathsOf(filter) };
      });
      if (selected.length + deaths.length === 0) break;
      if (pass === MOST_PASSES) {
        this.#warnings.push("Jobs of this selection are still being enqueued. Stop that, and cancel again.");
        break;
      }
      // One may have been opened since, and cancelling its chunks would start its follow-up.
      if (byRefs) await this.#endBatches(byRefs);
      await this.#cancel(selected);
      await this.#change.inBatches(
        deaths,
        (batch) => dismissBatch(batch, this.#entry.reason, this.#hooks),
        (done) => this.#warnings.push(...done.warnings),
      );
    }
    for (const { afterCancelByRefs } of this.#hooks) {
      if (byRefs && afterCancelByRefs) this.#warnings.push(...(await this.#db.read(() => afterCancelByRefs(byRefs))));
    }
  }

  /** The newest go first, so that a job which waits for another with its key does not start in between. */
  #cancel(ids: readonly string[]): Promise<void> {
    return this.#change.inBatches(
      ids.toReversed(),
      (batch) => cancelBatch(batch.toReversed(), this.#entry.reason),
      (done) => this.#warnings.push(...done.warnings),
    );
  }

  async #endBatches(selection: RefsSelection): Promise<void> {
    const entry = this.#entry;
    for (const { beforeCancelByRefs } of this.#hooks) {
      if (!beforeCancelByRefs) continue;
      this.#batches += await this.#db.write(function* () {
        const ended = yield* beforeCancelByRefs(selection);
        if (ended) yield* insertAuditEntry({ ...entry, detail: ended.detail });
        return ended?.count ?? 0;
      });
    }
  }
}

function findDeathsOf({ name, key, refs }: UnfinishedFilter): Work<Death[]> {
  return findDeaths({ ids: null, name, key, class: null, cause: null, incident: null, refs });
}

/** Unlike a person's dismissal, this starts no `onDead`: nothing of the selection may run afterwards. */
function* dismissBatch(
  deaths: readonly Death[],
  note: string | null,
  hooks: readonly AdminHooks[],
): Work<Batch & { warnings: string[] }> {
  const ids = idsOf(yield* stillDead(deaths, { lock: true }));
  const warnings = yield* doubtWarnings(ids);
  yield* dismissDeadLetters(ids, note, hooks);
  return { ids, skipped: [], warnings };
}

function* doubtWarnings(ids: readonly string[]): Work<string[]> {
  return [...(yield* stepsInDoubt(ids))].map(([id, step]) => describeCancelledStep(id, step));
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
  if (jobs.length > 0) yield* notifyLook();
  const cancelled = idsOf(jobs);
  return {
    ids: cancelled,
    skipped: yield* explainMissing(ids, cancelled, { states: unfinished, otherwise: movedOn }),
    warnings: yield* doubtWarnings(cancelled),
  };
}

function movedOn(id: string): SkippedJob {
  return { id, reason: "wrong-state", message: `Job ${id} died and was requeued meanwhile. Cancel it again.` };
}
