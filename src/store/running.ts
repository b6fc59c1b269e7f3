import type { Fence } from "../core/claim.js";
import { byDialect, inTexts, type Sql, sql } from "./sql.js";
import { only, rows, run, type Work } from "./work.js";
import { leaseHolds } from "./workers.js";

// The view `running` finds running jobs without reading the waiting ones.

const orphaned = sql`not exists (select 1 from jobwarden.workers w where w.id = r.worker and w.state = 'live')`;

/** Attempts whose worker was declared lost, stopped without handing them back, or is no longer on record. */
export function* orphanedAttempts(limit: number): Work<Fence[]> {
  return yield* rows(sql`
    select cast(r.id as text) as id, r.worker, r.claim from jobwarden.running r
    where ${orphaned} limit ${limit}`);
}

/** Attempts that are `lateMs` past their hard timeout, or past their progress timeout if their name is listed. */
export function* overdueAttempts(stoppedWhenStuck: readonly string[], lateMs: number, limit: number): Work<Fence[]> {
  const cutoff = sql`(jobwarden.now() - ${lateMs})`;
  return yield* rows(sql`
    select cast(r.id as text) as id, r.worker, r.claim from jobwarden.running r
    where r.started_at + r.hard_ms <= ${cutoff} or (r.name ${inTexts(stoppedWhenStuck)} and r.moved_at + r.progress_ms <= ${cutoff})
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

export interface Trouble {
  expiredLeases: number;
  orphans: number;
  /** Running jobs past their hard or progress timeout. */
  overdue: number;
  /** How long the database server has been up. Null on SQLite. */
  uptimeMs: number | null;
  /** For each of the given conditions, "1" if it holds and "0" if not. */
  signs: string;
}

/** One statement that tells a watchdog whether it has anything to do. */
export function lookForTrouble(signs: readonly Sql[]): Work<Trouble> {
  const digits = signs.reduce((all, sign) => sql`${all} || case when ${sign} then '1' else '0' end`, sql`''`);
  const uptime = byDialect({
    postgres: sql`(extract(epoch from now() - pg_postmaster_start_time()) * 1000)::bigint`,
    sqlite: sql`null`,
  });
  return only(sql`
    select (select count(*) from jobwarden.workers w where w.state = 'live' and not ${leaseHolds}) as expired_leases,
      count(*) filter (where ${orphaned}) as orphans,
      count(*) filter (where r.started_at + r.hard_ms <= jobwarden.now() or r.moved_at + r.progress_ms <= jobwarden.now()) as overdue,
      ${uptime} as uptime_ms, ${digits} as signs
    from jobwarden.running r`);
}
