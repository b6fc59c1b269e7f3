import { setImmediate } from "node:timers";
import { Loop } from "../../base/loop.js";
import type { Database } from "../../db/store.js";
import type { Work } from "../../db/work.js";
import type { Fence } from "../claim/claim.js";
import type { Hooks, PolicyOf } from "../hooks.js";
import type { Settings } from "../settings.js";
import { endAttempts, fenceKey } from "./end-attempts.js";
import type { Conduct, Ending, Report } from "./ending.js";
import { type AttemptEnd, lockJobs, recordedOutcomes } from "./queries.js";

const BATCH_SIZE = 500;

/** What became of a report. `earlier` means that it is on record, with no more known about it. */
export type Recorded = Ending | "earlier" | "refused";

interface PendingReport {
  fence: Fence;
  report: Report;
  abandoned: boolean;
  conduct?: Conduct;
  recorded(result: Recorded): void;
}

/** Writes every outcome but success, in batches, and keeps each until the database has taken it. */
export class Outcomes {
  readonly #db: Database;
  readonly #policyOf: PolicyOf;
  readonly #hooks: readonly Hooks[];
  readonly #pending: PendingReport[] = [];
  /** What the last write decided for each, since it may commit and lose its reply. */
  readonly #decided = new WeakMap<PendingReport, Ending>();
  readonly #loop: Loop;

  constructor(db: Database, { logger, hooks }: Settings, policyOf: PolicyOf) {
    this.#hooks = hooks;
    this.#db = db;
    this.#policyOf = policyOf;
    this.#loop = new Loop({ task: "record failed attempts", logger, runOnce: () => this.#writeBatch() });
  }

  report(pending: PendingReport): void {
    this.#pending.push(pending);
    this.#loop.wake();
  }

  stop(): Promise<void> {
    return this.#loop.stop();
  }

  async #writeBatch(): Promise<number> {
    await new Promise(setImmediate);
    const batch = this.#pending.slice(0, BATCH_SIZE);
    if (batch.length === 0) return Number.POSITIVE_INFINITY;
    const results = await this.#db.write(() => this.#write(batch));
    this.#pending.splice(0, batch.length);
    for (const pending of batch) pending.recorded(results.get(pending) ?? "refused");
    return 0;
  }

  *#write(batch: readonly PendingReport[]): Work<Map<PendingReport, Recorded>> {
    const unmatched = new Map(batch.map((pending) => [fenceKey(pending.fence), pending]));
    const ends: (AttemptEnd & { pending: PendingReport })[] = [];
    const ids = batch.map((pending) => pending.fence.id);
    for (const job of yield* lockJobs(ids, "wait")) {
      if (job.worker === null) continue;
      const pending = unmatched.get(fenceKey(job));
      if (!pending) continue;
      unmatched.delete(fenceKey(job));
      ends.push({ job, report: pending.report, abandoned: pending.abandoned, conduct: pending.conduct, pending });
    }
    const endings = yield* endAttempts(ends, this.#policyOf, this.#hooks);
    const results = new Map<PendingReport, Recorded>();
    for (const [index, { pending }] of ends.entries()) {
      results.set(pending, endings[index] as Ending);
      this.#decided.set(pending, endings[index] as Ending);
    }
    if (unmatched.size === 0) return results;
    for (const attempt of yield* recordedOutcomes([...unmatched.values()].map((pending) => pending.fence))) {
      const pending = unmatched.get(fenceKey(attempt));
      if (pending?.report.outcome === attempt.outcome) results.set(pending, this.#decided.get(pending) ?? "earlier");
    }
    return results;
  }
}
