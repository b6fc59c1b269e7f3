import { type Author, attributionOptions, readAttribution } from "../../admin/actions/attribution.js";
import { addJobsToAuditEntry, insertAuditEntry } from "../../admin/actions/audit.js";
import { cancelByIds, MOST_PASSES } from "../../admin/actions/cancel.js";
import { type Context, slices } from "../../admin/actions/change.js";
import { readRefsFilter } from "../../admin/actions/selection.js";
import type { EraseResult } from "../../admin/api.js";
import { findUnfinished } from "../../admin/inspect/job-search.js";
import { UsageError } from "../../base/errors.js";
import { readFlag, readOptions } from "../../base/options.js";
import type { Database } from "../../db/store.js";
import type { Work } from "../../db/work.js";
import type { Hooks } from "../../engine/hooks.js";
import type { Refs } from "../../engine/job/new-job.js";
import { cancelBatches } from "../../features/batches/queries.js";
import { removeSchedule } from "../../features/schedules/calls.js";
import { isDeclared } from "../../features/schedules/publish.js";
import { schedulesWithRefs } from "../../features/schedules/queries.js";
import { describeErasure, withoutValues } from "./policy.js";
import {
  eraseAuditedSelections,
  eraseBatches,
  eraseJobs,
  eraseOnceResults,
  eraseRetiredSchedules,
  findJobsWithRefs,
} from "./queries.js";
import type { Traces } from "./quotes.js";
import { type ErasedPage, eraseFromBreakers, eraseFromRecords, eraseStrayErrors, readJobTexts } from "./records.js";

const CALL = "jobs.erase";

/** A job loses its refs last, so an erasure that is cut off can be run again and finds all that is left. */
export async function erase({ db, settings: { hooks } }: Context, options: unknown): Promise<EraseResult> {
  const given = readOptions(options, CALL, ["refs", "dryRun", ...attributionOptions]);
  const refs = readRefsFilter(given.refs, CALL);
  if (!refs) throw new UsageError(`${CALL}: say whose data goes. Give refs, such as { account: "acme" }.`);
  const dryRun = readFlag(given.dryRun, `${CALL}: dryRun`);
  const { actor, reason } = readAttribution(given, CALL);
  const result: EraseResult = { ids: [], cancelled: [], incidentIds: [], batches: 0, warnings: [], dryRun };
  const send = <T>(work: () => Work<T>) => (dryRun ? db.read(work) : db.write(work));
  const author = { actor, reason: reason && withoutValues(reason, refs) };
  const entry = { action: "erase", subject: describeErasure(refs), detail: null, ...author };
  const entryId = dryRun ? null : await db.write(() => insertAuditEntry(entry));
  result.warnings.push(...(await send(() => removeSchedules(db, refs, dryRun ? null : author))));

  const batchIds = new Set<string>();
  const endBatches = async () => {
    const ids = await send(function* () {
      return [...(yield* cancelBatches({ name: null, refs }, { dryRun })), ...(yield* eraseBatches(refs, { dryRun }))];
    });
    for (const id of ids) batchIds.add(id);
    result.batches = batchIds.size;
  };
  await endBatches();

  const incidentIds = new Set<string>();
  async function eraseFromIncidents(traces: Traces): Promise<void> {
    const erasure = { traces, concerned: incidentIds, dryRun };
    for (const kind of ["incidents", "alerts"] as const) {
      for (let after: string | null = "0"; after !== null; ) {
        const from: string = after;
        const page: ErasedPage = await send(() => eraseFromRecords(kind, from, erasure));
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
    const unfinished = await db.read(() => unfinishedWith(refs));
    // Before their chunks are cancelled, which would start a batch's follow-up.
    await endBatches();
    for (const batch of [...slices(unfinished)].reverse()) {
      const done = await db.write(() => cancelByIds(batch, null));
      result.cancelled.push(...done.ids);
      result.warnings.push(...done.warnings);
    }
    // A job may have opened one just before it was cancelled.
    await endBatches();
    const traces = await readTraces(db, refs, ids);
    // Before the incidents, which these would fill again.
    await db.write(() => eraseStrayErrors(refs));
    await db.write(() => eraseFromBreakers(traces));
    await eraseFromIncidents(traces);
    for (const batch of slices(ids))
      result.ids.push(...(await db.write(() => eraseAudited(batch, refs, entryId, hooks))));
    // A check of the alert rules may have quoted one of the jobs meanwhile.
    await eraseFromIncidents(traces);
    ids = await db.read(() => findJobsWithRefs(refs));
  }
  for (const eraseRest of [eraseOnceResults, eraseRetiredSchedules, eraseAuditedSelections]) {
    await db.write(() => eraseRest(refs));
  }
  if (ids.length > 0)
    result.warnings.push("Jobs with these refs are still being enqueued. Stop that, and erase again.");
  const obstacle = await db.wipeFreeSpace?.();
  if (obstacle) result.warnings.push(`Traces of the erased data may be left in the SQLite file, because ${obstacle}`);
  return result;
}

/** Removes the schedules that were set at run time with the refs, unless `author` is null. Returns what to tell of each. */
function* removeSchedules(db: Database, refs: Refs, author: Author | null): Work<string[]> {
  const warnings: string[] = [];
  for (const { name, source } of yield* schedulesWithRefs(refs)) {
    if (source === "config" || (yield* isDeclared(name))) {
      warnings.push(
        `The schedule "${name}" holds these refs and its input. Take it out of the config, and erase again.`,
      );
      continue;
    }
    if (author) yield* removeSchedule({ db }, name, author);
    warnings.push(`The schedule "${name}" has these refs, so it ${author ? "was" : "would be"} removed.`);
  }
  return warnings;
}

function unfinishedWith(refs: Refs): Work<string[]> {
  return findUnfinished({ ids: null, name: null, key: null, refs });
}

function* eraseAudited(ids: readonly string[], refs: Refs, entryId: string, hooks: readonly Hooks[]): Work<string[]> {
  const erased = yield* eraseJobs(ids, refs, hooks);
  if (erased.length > 0) yield* addJobsToAuditEntry(entryId, erased);
  return erased;
}

async function readTraces(db: Database, refs: Refs, ids: readonly string[]): Promise<Traces> {
  const [errors, steps] = [new Map<string, Set<string>>(), new Set<string>()];
  for (const batch of slices(ids)) {
    const texts = await db.read(() => readJobTexts(batch));
    for (const { name, message } of texts.errors)
      errors.set(name, (errors.get(name) ?? new Set<string>()).add(message));
    for (const step of texts.steps) steps.add(step);
  }
  return { refs, jobIds: new Set(ids), errors, steps };
}
