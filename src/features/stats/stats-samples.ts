import { connectionColumns, lockWaiters, ownDatabase } from "../../admin/inspect/database-load.js";
import { withWaitingNames } from "../../admin/inspect/load.js";
import { groupBy } from "../../base/collections.js";
import { byDialect, inTexts, sql } from "../../db/sql.js";
import { only, rows, type Work } from "../../db/work.js";
import { isFreeToStart } from "../../engine/claim/lanes-store.js";
import { readJobPolicies } from "../../engine/job/definitions.js";
import { isDrill } from "../../engine/job/internal-names.js";
import { COUNT_LIMIT, type DatabaseSample, type Depth, type TypeSample } from "./samples.js";

/** One for each name with unfinished jobs. It reads the head of each lane and a bounded number of jobs behind it. */
export function* sampleJobTypes(): Work<TypeSample[]> {
  const waitingOf = sql`jobwarden.jobs j where j.name = names.name and j.worker is null`;
  const front = sql`(select j.run_at from ${waitingOf} order by j.rank desc, j.run_at, j.id limit ${COUNT_LIMIT}) front`;
  // A job enqueued with a time long past has still only waited since it was enqueued.
  const found = yield* rows<TypeSample>(sql`
    ${withWaitingNames},
    lanes(name, rank) as (
      select name, (select j.rank from ${waitingOf} order by j.rank desc limit 1) from names where name is not null
      union all
      select name, (
        select j.rank from jobwarden.jobs j where j.name = lanes.name and j.rank < lanes.rank and j.worker is null
        order by j.rank desc limit 1)
      from lanes where rank is not null),
    heads as (
      select name, min((
        select case when c.run_at > c.created_at then c.run_at else c.created_at end from jobwarden.jobs c
        where c.name = lanes.name and c.rank = lanes.rank and c.run_at <= (select jobwarden.now()) and ${isFreeToStart}
        order by c.run_at, c.id limit 1)) as due_since
      from lanes where rank is not null group by name)
    select name, (select j.queue from ${waitingOf} order by j.rank desc, j.run_at limit 1) as queue, due_since,
      (select count(*) from ${front}) as waiting,
      case when due_since is null then 0 else (select count(*) from ${front} where run_at <= (select jobwarden.now())) end as due,
      0 as running,
      (select s.since from jobwarden.snoozers s
        where s.name = names.name and (select 1 from jobwarden.jobs j where j.id = s.job_id) is not null
        order by s.since limit 1) as snoozing_since
    from heads names
    union all select name, max(queue), null, 0, 0, count(*), null from jobwarden.running group by name
    order by name, running`);
  if (found.length === 0) return [];
  // A deploy that moves a job type to another queue leaves the old one in the rows of its waiting jobs.
  const policies = yield* readJobPolicies();
  return [...groupBy(found, ({ name }) => name)].flatMap(([name, [first, running = first]]) => {
    if (!first || !running || isDrill(name)) return [];
    return [{ ...first, queue: policies.get(name)?.queue ?? first.queue, running: running.running }];
  });
}

/** Reads every waiting job of these names. */
export function countDepths(names: readonly string[]): Work<Depth[]> {
  return rows(sql`
    select name, count(*) as waiting, count(*) filter (where run_at <= (select jobwarden.now())) as due
    from jobwarden.jobs where name ${inTexts(names)} and worker is null group by name`);
}

/** Needs no extension and no privilege. The statements of other roles count only for a role with `pg_monitor`. */
export function sampleDatabase(): Work<DatabaseSample> {
  const active = sql`state = 'active' and backend_type = 'client backend' and datname = current_database()`;
  const since = (time: typeof active) => sql`greatest(0, (extract(epoch from now() - ${time}) * 1000)::bigint)`;
  return only(
    byDialect({
      postgres: sql`
        select ${connectionColumns},
          ${lockWaiters} as lock_waiters,
          (select ${since(sql`min(l.waitstart)`)} from pg_locks l where not l.granted and l.locktype <> 'advisory'
            and (select datid from pg_stat_get_activity(l.pid)) = ${ownDatabase}) as longest_lock_wait_ms,
          count(*) filter (where ${active} and query_start < now() - interval '1 second') as slow_queries,
          ${since(sql`min(query_start) filter (where ${active})`)} as longest_query_ms,
          pg_stat_get_db_deadlocks(${ownDatabase}) as deadlocks,
          pg_stat_get_db_xact_commit(${ownDatabase}) + pg_stat_get_db_xact_rollback(${ownDatabase}) as transactions,
          pg_stat_get_db_active_time(${ownDatabase})::bigint as active_ms
        from pg_stat_activity`,
      sqlite: sql`
        select 0 as connections, 0 as max_connections, 0 as lock_waiters, 0 as longest_lock_wait_ms, 0 as slow_queries,
          0 as longest_query_ms, 0 as deadlocks, 0 as transactions, 0 as active_ms`,
    }),
  );
}
