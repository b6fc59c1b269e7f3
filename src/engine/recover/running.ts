import { byDialect, type Dialect, inTexts, join, literal, type Sql, sql } from "../../db/sql.js";
import { digitsOf, only, rows, run, type Work } from "../../db/work.js";
import type { Fence } from "../claim/claim.js";
import { leaseHolds } from "./workers.js";

// The view `running` finds running jobs without reading the waiting ones.

const orphaned = sql`not exists (select 1 from jobwarden.workers w where w.id = r.worker and w.state = 'live')`;

export interface Trouble {
  expiredLeases: 0 | 1;
  orphans: 0 | 1;
  /** Some running job is past its hard or progress timeout. */
  overdue: 0 | 1;
  /** How long the database server has been up. Null on SQLite. */
  uptimeMs: number | null;
  /** For each of the given conditions, "1" if it holds and "0" if not. */
  preconditions: string;
}

interface Extras {
  preconditions?: readonly Sql[];
  /** Writes that wait for no lock. On PostgreSQL the look does not see them yet. */
  notes?: readonly Sql[];
}

/** Attempts whose worker was declared lost, stopped without handing them back, or is no longer on record. */
export function orphanedAttempts(limit: number): Work<Fence[]> {
  return rows(sql`
    select cast(r.id as text) as id, r.worker, r.claim from jobwarden.running r
    where ${orphaned} limit ${limit}`);
}

/**
 * Attempts that are `lateMs` past a timeout, without those that are known to keep their place. The progress timeout
 * counts only for the job names in `stoppedWhenStuck`.
 */
export function overdueAttempts(stoppedWhenStuck: readonly string[], lateMs: number, limit: number): Work<Fence[]> {
  const cutoff = sql`(jobwarden.now() - ${lateMs})`;
  return rows(sql`
    select cast(r.id as text) as id, r.worker, r.claim from jobwarden.running r
    where (r.started_at + r.hard_ms <= ${cutoff} or (r.name ${inTexts(stoppedWhenStuck)} and r.moved_at + r.progress_ms <= ${cutoff}))
      and not exists (select 1 from jobwarden.setbacks s
        where s.rule = 'stuck' and s.job_id = r.id and s.worker = r.worker and s.claim = r.claim and s.kept_at >= r.moved_at)
    limit ${limit}`);
}

/** The `application_name` of a step's transaction. PostgreSQL keeps 63 characters of it. */
export function transactionLabel(jobId: string, stepKey: string): string {
  return `jobwarden job ${jobId} ${stepKey.slice(0, 18)}`;
}

/** Rolls back what these jobs' handlers have open, so that a frozen one frees the application's rows. */
export function* endHandlerTransactions(jobIds: readonly string[]): Work<void> {
  if (jobIds.length === 0) return;
  // Ending another role's session is refused with an error, which would fail the rescue.
  const postgres = sql`
    select pg_terminate_backend(pid) from pg_stat_activity
    where datname = current_database() and usename = current_user and application_name like 'jobwarden job %'
      and split_part(application_name, ' ', 3) ${inTexts(jobIds)}`;
  yield* run(byDialect({ postgres, sqlite: sql`select 1` }));
}

/** Tells a watchdog whether it has anything to do. On PostgreSQL it is one statement, notes and all. */
export function* lookForTrouble(dialect: Dialect, { preconditions = [], notes = [] }: Extras = {}): Work<Trouble> {
  const uptime = byDialect({
    postgres: sql`(extract(epoch from now() - pg_postmaster_start_time()) * 1000)::bigint`,
    sqlite: sql`null`,
  });
  // Not counts, whose estimated cost grows with the running jobs until PostgreSQL compiles the statement.
  const any = (rows: Sql) => sql`case when exists (select 1 from ${rows}) then 1 else 0 end`;
  const look = sql`
    select ${any(sql`jobwarden.workers w where w.state = 'live' and not ${leaseHolds}`)} as expired_leases,
      ${any(sql`jobwarden.running r where ${orphaned}`)} as orphans,
      ${any(sql`jobwarden.running r
        where r.started_at + r.hard_ms <= jobwarden.now() or r.moved_at + r.progress_ms <= jobwarden.now()`)} as overdue,
      ${uptime} as uptime_ms, ${digitsOf(preconditions)} as preconditions`;
  if (dialect === "postgres" && notes.length > 0) {
    const named = notes.map((note, index) => sql`note_${literal(index)} as (${note})`);
    return yield* only<Trouble>(sql`with ${join(named, ", ")} ${look}`);
  }
  for (const note of notes) yield* run(note);
  return yield* only<Trouble>(look);
}
