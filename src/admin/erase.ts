import { describeErasure, errorStart, type Traces, withoutValues } from "../core/erasure.js";
import { UsageError } from "../core/errors.js";
import type { Refs } from "../core/new-job.js";
import { readFlag, readOptions } from "../core/options.js";
import { command } from "../core/phrases.js";
import { addJobsToAuditEntry, insertAuditEntry } from "../store/audit.js";
import {
  type ErasedPage,
  eraseAuditedSelections,
  eraseBatches,
  eraseFromBreakers,
  eraseFromRecords,
  eraseJobs,
  eraseOnceResults,
  eraseRetiredSchedules,
  errorMessagesOf,
  findJobsWithRefs,
  schedulesWithRefs,
  stepNamesOf,
} from "../store/erasure.js";
import { findUnfinished } from "../store/job-search.js";
import type { Database } from "../store/store.js";
import type { Work } from "../store/work.js";
import type { EraseResult } from "./api.js";
import { attributionOptions, readAttribution } from "./attribution.js";
import { cancelBatch } from "./cancel.js";
import { slices } from "./change.js";
import { readRefsFilter } from "./selection.js";

const CALL = "jobs.erase";
/** A running job can add follow-ups until it is cancelled. More passes than this mean that someone else is enqueueing. */
const MOST_PASSES = 5;

/** A job loses its refs last, so an erasure that is cut off can be run again and finds all that is left. */
export async function erase(db: Database, options: unknown): Promise<EraseResult> {
  const given = readOptions(options, CALL, ["refs", "dryRun", ...attributionOptions]);
  const refs = readRefsFilter(given.refs, CALL);
  if (!refs) throw new UsageError(`${CALL}: say whose data goes. Give refs, such as { account: "acme" }.`);
  const dryRun = readFlag(given.dryRun, `${CALL}: dryRun`);
  const { actor, reason } = readAttribution(given, CALL);
  const result: EraseResult = { ids: [], cancelled: [], incidentIds: [], batches: 0, warnings: [], dryRun };
  for (const name of await db.read(() => schedulesWithRefs(refs))) {
    result.warnings.push(
      `The schedule "${name}" holds these refs and its input. Take it out of the config, or run ${command("schedules", "remove", name)}.`,
    );
  }
  const send = <T>(work: () => Work<T>) => (dryRun ? db.read(work) : db.write(work));
  const entry = { action: "erase", subject: describeErasure(refs), detail: null, actor };
  const entryId = dryRun
    ? null
    : await db.write(() => insertAuditEntry({ ...entry, reason: reason && withoutValues(reason, refs) }));
  // Before its chunks are cancelled, which would start a batch's follow-up.
  result.batches = await send(() => eraseBatches(refs, dryRun));

  const incidentIds = new Set<string>();
  async function eraseFromIncidents(traces: Traces): Promise<void> {
    for (const kind of ["incidents", "alerts"] as const) {
      for (let after: string | null = "0"; after !== null; ) {
        const from: string = after;
        const page: ErasedPage = await send(() => eraseFromRecords(kind, from, traces, dryRun));
        for (const id of page.incidentIds) incidentIds.add(id);
        after = page.next;
      }
    }
    result.incidentIds = [...incidentIds];
  }

  if (entryId === null) {
    result.ids = await db.read(() => findJobsWithRefs(refs));
    result.cancelled = await db.read(() => unfinishedWith(refs));
    await eraseFromIncidents(await readTraces(db, refs, result.ids));
    return result;
  }

  let ids = await db.read(() => findJobsWithRefs(refs));
  for (let pass = 1; pass === 1 || (ids.length > 0 && pass <= MOST_PASSES); pass++) {
    for (const batch of slices(await db.read(() => unfinishedWith(refs)))) {
      const done = await db.write(() => cancelBatch(batch, null));
      result.cancelled.push(...done.ids);
      result.warnings.push(...done.warnings);
    }
    // A job may have opened one just before it was cancelled.
    result.batches += await db.write(() => eraseBatches(refs, false));
    const traces = await readTraces(db, refs, ids);
    // Before the incidents, which an open breaker would fill again.
    await db.write(() => eraseFromBreakers(traces));
    await eraseFromIncidents(traces);
    for (const batch of slices(ids)) result.ids.push(...(await db.write(() => eraseAudited(batch, refs, entryId))));
    // A check of the alert rules may have quoted one of the jobs meanwhile.
    await eraseFromIncidents(traces);
    ids = await db.read(() => findJobsWithRefs(refs));
  }
  for (const eraseRest of [eraseOnceResults, eraseRetiredSchedules, eraseAuditedSelections]) {
    await db.write(() => eraseRest(refs));
  }
  if (ids.length > 0)
    result.warnings.push("Jobs with these refs are still being enqueued. Stop that, and erase again.");
  return result;
}

function unfinishedWith(refs: Refs): Work<string[]> {
  return findUnfinished({ ids: null, name: null, key: null, refs });
}

function* eraseAudited(ids: readonly string[], refs: Refs, entryId: string): Work<string[]> {
  const erased = yield* eraseJobs(ids, refs);
  if (erased.length > 0) yield* addJobsToAuditEntry(entryId, erased);
  return erased;
}

async function readTraces(db: Database, refs: Refs, ids: readonly string[]): Promise<Traces> {
  const [errors, steps] = [new Set<string>(), new Set<string>()];
  for (const batch of slices(ids)) {
    for (const message of await db.read(() => errorMessagesOf(batch))) errors.add(errorStart(message));
    for (const step of await db.read(() => stepNamesOf(batch))) steps.add(step);
  }
  return { refs, jobIds: new Set(ids), errors, steps };
}
