import { type Sql, skipLocked, sql } from "./sql.js";
import { first, type Work } from "./work.js";

/**
 * True for one process at most every `everyMs`. The lock is held until the transaction ends, and a process that
 * finds it held is told no at once.
 */
export function* takeTaskLock(purpose: string, everyMs: number): Work<boolean> {
  for (const write of taskLockWrites(purpose, everyMs)) {
    if (yield* first(write)) return true;
  }
  return false;
}

/** The writes that take a task lock: one for a purpose on record, one for a new one. At most one of them returns a row. */
export function taskLockWrites(purpose: string, everyMs: number): Sql[] {
  return [
    // A time in the future means that the database's clock was set back; waiting for it would stop the work.
    sql`update jobwarden.task_locks set taken_at = jobwarden.now()
      where purpose = (
        select purpose from jobwarden.task_locks
        where purpose = ${purpose} and abs(jobwarden.now() - taken_at) >= ${Math.floor(everyMs)} ${skipLocked})
      returning purpose`,
    sql`insert into jobwarden.task_locks (purpose, taken_at) select ${purpose}, jobwarden.now()
      where not exists (select 1 from jobwarden.task_locks where purpose = ${purpose})
      on conflict do nothing returning purpose`,
  ];
}

export function* taskLockTakenAt(purpose: string): Work<number | null> {
  const lock = yield* first<{ takenAt: number }>(
    sql`select taken_at from jobwarden.task_locks where purpose = ${purpose}`,
  );
  return lock?.takenAt ?? null;
}
