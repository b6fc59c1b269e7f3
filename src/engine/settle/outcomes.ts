import { setImmediate } from "node:timers";
import type { Health } from "../../base/health.js";
import type { Logger } from "../../base/logger.js";
import { Loop } from "../../base/loop.js";
import type { Database } from "../../db/store.js";
import type { Work } from "../../db/work.js";
import type { Fence } from "../claim/claim.js";
import type { PolicyOf } from "../hooks.js";
import type { Settings } from "../settings.js";
import { endAttempts, fenceKey } from "./end-attempts.js";
import type { Ending, Report } from "./ending.js";
import { idOf } from "./ending.js";
import { type AttemptEnd, lockJobs, recordedOutcomes, recordSuccesses } from "./queries.js";

const BATCH_SIZE = 500;

/** What became of a report. `earlier` means that it is on record, with no more known about it. */
export type Recorded = Ending | "earlier" | "refused";

export interface PendingReport extends Omit<AttemptEnd, "job" | "report"> {
  /** The reports with the same `call` are written together, if they are made together. */
  fence: Fence & { call?: object | undefined };
  report: Report | { outcome: "succeeded"; result: string | null };
  recorded(result: Recorded): void;
}

export type Outcomes = ReturnType<typeof startOutcomes>;

/** Writes every outcome but a plain job's success, in batches, and keeps each until the database has taken it. */
export function startOutcomes(db: Database, { logger, hooks }: Settings, policyOf: PolicyOf, health?: Health) {
  const queue: PendingReport[] = [];
  /** What the last write decided for each, since it may commit and lose its reply. */
  const decided = new WeakMap<PendingReport, Ending>();
  let toLog: ((logger: Logger) => void)[] = [];
  const loop = new Loop({ task: "record the ends of attempts", logger, health, runOnce: writeBatch });

  function report(pending: PendingReport): void {
    queue.push(pending);
    loop.wake();
  }

  async function writeBatch(): Promise<number> {
    await new Promise(setImmediate);
    let size = BATCH_SIZE;
    const call = queue[size - 1]?.fence.call;
    while (call && queue[size]?.fence.call === call) size++;
    const batch = queue.slice(0, size);
    if (batch.length === 0) return Number.POSITIVE_INFINITY;
    const results = await db.write(() => write(batch));
    queue.splice(0, batch.length);
    for (const log of toLog) log(logger);
    for (const pending of batch) pending.recorded(results.get(pending) ?? "refused");
    return 0;
  }

  function* write(batch: readonly PendingReport[]): Work<Map<PendingReport, Recorded>> {
    const unmatched = new Map(batch.map((pending) => [fenceKey(pending.fence), pending]));
    const ends: (AttemptEnd & { pending: PendingReport })[] = [];
    const successes: { id: string; result: string | null }[] = [];
    const results = new Map<PendingReport, Recorded>();
    const ids = batch.map((pending) => pending.fence.id);
    for (const job of yield* lockJobs(ids, "wait")) {
      if (job.worker === null) continue;
      const pending = unmatched.get(fenceKey(job));
      if (!pending) continue;
      unmatched.delete(fenceKey(job));
      const { report, abandoned, conduct } = pending;
      if (report.outcome === "succeeded") {
        successes.push({ id: job.id, result: report.result });
        results.set(pending, "earlier");
      } else {
        ends.push({ job, report, abandoned, conduct, pending });
      }
    }
    yield* recordSuccesses(successes);
    toLog = [];
    for (const { onAwaitedSuccess } of successes.length > 0 ? hooks : []) {
      if (onAwaitedSuccess) toLog.push(yield* onAwaitedSuccess(successes.map(idOf), db.dialect));
    }
    const endings = yield* endAttempts(ends, policyOf, hooks);
    for (const [index, { pending }] of ends.entries()) {
      results.set(pending, endings[index] as Ending);
      decided.set(pending, endings[index] as Ending);
    }
    if (unmatched.size === 0) return results;
    for (const attempt of yield* recordedOutcomes([...unmatched.values()].map((pending) => pending.fence))) {
      const pending = unmatched.get(fenceKey(attempt));
      if (pending?.report.outcome === attempt.outcome) results.set(pending, decided.get(pending) ?? "earlier");
    }
    return results;
  }

  return { report, stop: () => loop.stop() };
}
