import { toId } from "../../base/ids.js";
import { checkFunction, readFlag } from "../../base/options.js";
import type { Database } from "../../db/store.js";
import type { Work } from "../../db/work.js";
import type { JobState } from "../../engine/job/job-view.js";
import type { Settings } from "../../engine/settings.js";
import type { JobChangeProgress, JobChangeResult, SkippedJob } from "../api.js";
import { readJobStates } from "../inspect/job-views.js";
import { addJobsToAuditEntry, insertAuditEntry, type NewAuditEntry } from "./audit.js";

/** Small enough that a transaction holds its locks, and on SQLite the event loop, for milliseconds. */
const BATCH_SIZE = 500;

export function* slices<Item>(items: readonly Item[]): Generator<Item[]> {
  for (let start = 0; start < items.length; start += BATCH_SIZE) yield items.slice(start, start + BATCH_SIZE);
}

export interface Batch {
  ids: string[];
  skipped: SkippedJob[];
}

export interface ChangeMode {
  dryRun: boolean;
  onProgress?: (progress: JobChangeProgress) => void;
}

export function readChangeMode(given: { dryRun?: unknown; onProgress?: unknown }, call: string): ChangeMode {
  if (given.onProgress !== undefined) checkFunction(given.onProgress, `${call}: onProgress`);
  return {
    dryRun: readFlag(given.dryRun, `${call}: dryRun`),
    onProgress: given.onProgress as ChangeMode["onProgress"],
  };
}

/** One call that changes jobs: any number of short transactions under one audit entry. */
export class Change {
  readonly result: JobChangeResult;
  private entryId: string | undefined;

  constructor(
    private readonly db: Database,
    private readonly entry: NewAuditEntry,
    private readonly mode: ChangeMode,
  ) {
    this.result = { ids: [], skipped: [], dryRun: mode.dryRun };
  }

  /** `change` may be run again after a deadlock, so what must outlast a batch is noted in `committed`. */
  async inBatches<Item, Done extends Batch>(
    items: readonly Item[],
    change: (batch: Item[]) => Work<Done>,
    committed?: (done: Done) => void,
  ): Promise<void> {
    let handled = 0;
    for (const batch of slices(items)) {
      const done = this.mode.dryRun ? await this.db.read(() => change(batch)) : await this.commit(() => change(batch));
      this.result.ids.push(...done.ids);
      this.skip(done.skipped);
      committed?.(done);
      handled += batch.length;
      this.mode.onProgress?.({ phase: "changing", done: handled, total: items.length });
    }
  }

  skip(jobs: readonly SkippedJob[]): void {
    for (const job of jobs) this.result.skipped.push(job);
  }

  private async commit<Done extends Batch>(change: () => Work<Done>): Promise<Done> {
    const { done, entryId } = await this.db.write(() => this.audited(change()));
    this.entryId = entryId;
    return done;
  }

  private *audited<Done extends Batch>(change: Work<Done>): Work<{ done: Done; entryId: string | undefined }> {
    const done = yield* change;
    if (done.ids.length === 0) return { done, entryId: this.entryId };
    const entryId = this.entryId ?? (yield* insertAuditEntry(this.entry));
    yield* addJobsToAuditEntry(entryId, done.ids);
    return { done, entryId };
  }
}

/** What a call works on, and what it says of a job in such a state that it leaves out all the same. */
interface Expected {
  states: readonly JobState[];
  otherwise: (id: string) => SkippedJob;
}

export function notSelected(id: string): SkippedJob {
  return {
    id,
    reason: "not-selected",
    message: `Job ${id} does not match the rest of the selection. Give its id alone.`,
  };
}

export function diedAgain(id: string): SkippedJob {
  const message = `Job ${id} was requeued by someone else meanwhile and has died again. Look at its new error first.`;
  return { id, reason: "wrong-state", message };
}

/** Says, for each of the `wanted` jobs that is not among the `found`, why not. */
export function* explainMissing(
  wanted: readonly string[],
  found: readonly string[],
  expected: Expected,
): Work<SkippedJob[]> {
  const present = new Set(found);
  const missing = wanted.filter((id) => !present.has(id));
  const states = yield* readJobStates(missing.filter((id) => toId(id) !== null));
  return missing.map((id) => {
    const state = states.get(id);
    if (state === undefined) {
      return { id, reason: "not-found", message: `There is no job ${id}. Check the id; the job may have been pruned.` };
    }
    if (expected.states.includes(state)) return expected.otherwise(id);
    const way = state === "dead" ? " Dismiss it instead." : "";
    return {
      id,
      reason: "wrong-state",
      message: `Job ${id} is not ${expected.states.join(" or ")}: its state is ${state}.${way}`,
    };
  });
}

export function idsOf(jobs: readonly { id: string }[]): string[] {
  return jobs.map((job) => job.id);
}

/** What a call works with: the warden's database and its checked config. */
export interface Context<Own extends Settings = Settings> {
  db: Database;
  settings: Own;
}
