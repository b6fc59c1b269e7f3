import { setTimeout as sleep } from "node:timers/promises";
import type { Retention } from "../client/config.js";
import {
  finishedNames,
  pruneBatches,
  pruneJobs,
  pruneOnceKeys,
  pruneProcesses,
  pruneReceipts,
  pruneReservations,
} from "../store/prune.js";
import type { Database } from "../store/store.js";
import type { Work } from "../store/work.js";

const BATCH_SIZE = 1_000;
const finishedStates = ["succeeded", "cancelled", "dismissed", "dead"] as const;

/** Deletes what is past its retention. Unfinished jobs are never touched. */
export async function prune(db: Database, retention: Retention, stopping: () => boolean): Promise<void> {
  const sweeps: (() => Work<number>)[] = [
    () => pruneOnceKeys(retention.onceKeys, BATCH_SIZE),
    () => pruneReservations(retention.onceKeys, BATCH_SIZE),
    () => pruneBatches(BATCH_SIZE),
    () => pruneReceipts(db.dialect, BATCH_SIZE),
  ];
  for (const name of await db.read(finishedNames)) {
    for (const state of finishedStates) {
      const keepMs = retention[state];
      if (keepMs !== null) sweeps.push(() => pruneJobs(name, state, keepMs, BATCH_SIZE));
    }
  }
  await db.write(() => pruneProcesses(db.dialect));

  // Sweeps that find little share a transaction, and each transaction deletes about one batch.
  while (sweeps.length > 0 && !stopping()) {
    const startedAt = performance.now();
    const finished = await db.write(function* () {
      let deleted = 0;
      for (const [index, sweep] of sweeps.entries()) {
        deleted += yield* sweep();
        if (deleted >= BATCH_SIZE) return index;
      }
      return sweeps.length;
    });
    sweeps.splice(0, finished);
    // Resting as long as it worked leaves the database to the application at least half of the time.
    if (sweeps.length > 0) await sleep(Math.min(performance.now() - startedAt, 1_000));
  }
}
