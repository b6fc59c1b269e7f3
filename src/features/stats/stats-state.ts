import { DAY } from "../../base/duration.js";
import { byDialect, inIds, type Sql, skipLocked, sql } from "../../db/sql.js";
import { first, only, run, type Work } from "../../db/work.js";

/** No transaction that ends jobs is taken to last longer than this. */
const LONGEST_LAG_MS = 30_000;

interface StatsState {
  now: number;
  rolledTo: number;
  sampledAt: number;
  memory: string | null;
}

const columns = sql`jobwarden.now() as now, coalesce(rolled_to, 0) as rolled_to, sampled_at, memory`;

// Tables of jobs swing between empty and huge faster than the planner's statistics follow.
const onIndexesOnly = byDialect({
  postgres: sql`, set_config('enable_seqscan', 'off', true), set_config('enable_bitmapscan', 'off', true),
    set_config('enable_sort', 'off', true)`,
});

// A job's end is stamped before it commits, but never before its transaction began. Of another role's session we see
// only that it is busy. On SQLite the write lock is ours, so nothing else is under way.
const settledUntil = byDialect({
  postgres: sql`greatest(jobwarden.now() - ${LONGEST_LAG_MS}, (
    select min(case when xact_start is not null then floor(extract(epoch from xact_start) * 1000)::bigint
      when backend_xid is not null or backend_xmin is not null then 0 end)
    from pg_stat_activity where datname = current_database() and usesysid is not null))`,
  sqlite: sql`jobwarden.now()`,
});

/** The second half holds after the database's clock was set back, or a slower process has set the pace. */
function isDue(slowestMs: number): Sql {
  return sql`(next_at <= jobwarden.now() or abs(jobwarden.now() - sampled_at) >= ${slowestMs})`;
}

export function statsRoundDue(slowestMs: number): Sql {
  return sql`exists (select 1 from jobwarden.stats_state where ${isDue(slowestMs)})`;
}

/** Locks the state for a round, unless none is due or another process is at it. No job can still end before `horizon`. */
export function lockStatsState(slowestMs: number): Work<(StatsState & { horizon: number }) | undefined> {
  return first(sql`
    select ${columns}, ${settledUntil} as horizon ${onIndexesOnly}
    from jobwarden.stats_state where ${isDue(slowestMs)} ${skipLocked}`);
}

export function readStatsState(): Work<StatsState> {
  return only(sql`select ${columns} ${onIndexesOnly} from jobwarden.stats_state`);
}

export function saveStatsState(state: Omit<StatsState, "now"> & { nextAt: number }): Work<void> {
  return run(sql`
    update jobwarden.stats_state set rolled_to = ${state.rolledTo}, sampled_at = ${state.sampledAt},
      next_at = ${state.nextAt}, memory = ${state.memory}`);
}

/** Jobs that ended from then on are not counted yet, and must not be pruned. A failing roll-up holds them for a day. */
export const countedUntil = sql`(
  select case when rolled_to is null then jobwarden.now()
    when rolled_to < jobwarden.now() - ${DAY} then jobwarden.now() - ${DAY} else rolled_to end
  from jobwarden.stats_state)`;

/** Call it before dead letters stop being that, or the statistics would miss those that died a moment ago. */
export function keepUncountedDeaths(ids: readonly string[]): Work<void> {
  return run(sql`
    insert into jobwarden.past_deaths (ended_at, attempts, name, queue)
    select ended_at, attempts, name, queue from jobwarden.finished
    where id ${inIds(ids)} and ended_at >= (select coalesce(rolled_to, 0) from jobwarden.stats_state)`);
}
