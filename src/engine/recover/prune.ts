import { setTimeout as sleep } from "node:timers/promises";
import type { Dialect } from "../../db/sql.js";
import type { Database } from "../../db/store.js";
import { takeTaskLock } from "../../db/task-locks.js";
import type { Work } from "../../db/work.js";
import type { Hooks, Sweep } from "../hooks.js";
import { readDefinitions } from "../job/definitions.js";
import type { Retention } from "../settings.js";
import { engineSweeps, findPrunable, pruneJobs } from "./prune-queries.js";

const BATCH_SIZE = 1_000;

/** Deletes up to a batch of one kind of row, and returns how many. */
type Deletion = () => Work<number>;

/** The deletions that may find something past its retention. Unfinished jobs are never touched. */
export function* duePruning(dialect: Dialect, retention: Retention, hooks: readonly Hooks[]): Work<Deletion[]> {
  const sweeps = [...engineSweeps(dialect, retention), ...hooks.flatMap((each) => each.sweeps ?? [])];
  return (yield* findPrunable(retention, sweeps)).map(({ name, kind }) => {
    if (name === null) return () => (sweeps[Number(kind)] as Sweep).run(BATCH_SIZE);
    return () => pruneJobs({ name, state: kind, keepMs: retention[kind] as number }, hooks, BATCH_SIZE);
  });
}

/** Prunes what is due, unless a process has done so within `everyMs`. */
export async function pruneInTurn(
  db: Database,
  hooks: readonly Hooks[],
  everyMs: number,
  stopping: () => boolean,
): Promise<void> {
  const due = await db.read(
    function* () {
      // The published retention, not this process's: one started without the config must not apply the defaults.
      const retention = (yield* readDefinitions<Retention>("settings")).get("retention");
      return retention ? yield* duePruning(db.dialect, retention, hooks) : [];
    },
    { alone: "prune" },
  );
  if (due.length > 0 && (await db.write(() => takeTaskLock("prune", everyMs), { alone: "prune turn" }))) {
    await prune(db, due, stopping);
  }
}

export async function prune(db: Database, due: readonly Deletion[], stopping: () => boolean): Promise<void> {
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
