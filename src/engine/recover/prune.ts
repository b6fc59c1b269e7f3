import { setTimeout as sleep } from "node:timers/promises";
import type { Retention } from "../../app/config.js";
import type { Dialect } from "../../db/sql.js";
import type { Database } from "../../db/store.js";
import { takeTurn } from "../../db/task-locks.js";
import type { Work } from "../../db/work.js";
import { readDefinitions } from "../job/definitions.js";
import {
  findPrunable,
  type Leftover,
  pruneBatches,
  pruneJobs,
  pruneOnceKeys,
  pruneProcesses,
  pruneReceipts,
  pruneReservations,
} from "./prune-queries.js";

const BATCH_SIZE = 1_000;

/** Deletes up to a batch of one kind of row, and returns how many. */
type Sweep = () => Work<number>;

/** The sweeps that may find something past its retention. Unfinished jobs are never touched. */
export function* duePruning(dialect: Dialect, retention: Retention): Work<Sweep[]> {
  const leftovers: Record<Leftover, Sweep> = {
    onceKeys: () => pruneOnceKeys(retention.onceKeys, BATCH_SIZE),
    reservations: () => pruneReservations(retention.onceKeys, BATCH_SIZE),
    batches: () => pruneBatches(BATCH_SIZE),
    receipts: () => pruneReceipts(BATCH_SIZE),
    *processes() {
      yield* pruneProcesses(dialect);
      return 0;
    },
  };
  return (yield* findPrunable(dialect, retention)).flatMap(({ name, kind }) => {
    if (name === null) return leftovers[kind];
    const keepMs = retention[kind];
    return keepMs === null ? [] : () => pruneJobs(name, kind, keepMs, BATCH_SIZE);
  });
}

/** Prunes what is due, unless a process has done so within `everyMs`. */
export async function pruneInTurn(db: Database, everyMs: number, stopping: () => boolean): Promise<void> {
  const due = await db.read(
    function* () {
      // The published retention, not this process's: one started without the config must not apply the defaults.
      const retention = (yield* readDefinitions<Retention>("settings")).get("retention");
      return retention ? yield* duePruning(db.dialect, retention) : [];
    },
    { alone: "prune" },
  );
  if (due.length > 0 && (await db.write(() => takeTurn("prune", everyMs), { alone: "prune turn" }))) {
    await prune(db, due, stopping);
  }
}

export async function prune(db: Database, due: readonly Sweep[], stopping: () => boolean): Promise<void> {
  const sweeps = [...due];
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
