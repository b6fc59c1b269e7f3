import { sql } from "../../db/sql.js";
import { rows, type Work } from "../../db/work.js";
import { leaseHolds } from "../../engine/recover/workers.js";
import type { JobType, Load, RunningCount } from "./limit-holds.js";
import type { Handler } from "./worker-room.js";

export function* readLoad(): Work<Load> {
  const running = yield* rows<RunningCount>(sql`
    select name, queue, worker, group_key, count(*) as count from jobwarden.running
    group by name, queue, worker, group_key order by name, group_key`);
  const buckets = yield* rows<{ key: string; emptyAt: number }>(
    sql`select key, empty_at from jobwarden.gates where empty_at is not null`,
  );
  return { running, emptyAt: new Map(buckets.map(({ key, emptyAt }) => [key, emptyAt])) };
}

export function listHandlers(): Work<Handler[]> {
  return rows(sql`
    select w.id as worker, w.slots, d.name from jobwarden.definitions d join jobwarden.workers w on w.id = d.publisher
    where d.kind = 'job' and d.runs = 1 and ${leaseHolds}`);
}

/** The names of waiting jobs and a null. It hops along an index, so a backlog costs nothing. */
export const withWaitingNames = sql`
  with recursive names(name) as (
    select min(name) from jobwarden.jobs where name > '' and worker is null
    union all
    select (select min(j.name) from jobwarden.jobs j where j.name > names.name and j.worker is null)
    from names where name is not null)`;

/** Each name that has unfinished jobs, with the queue of one. */
export function unfinishedTypes(): Work<JobType[]> {
  return rows(sql`
    ${withWaitingNames}
    select name, (
      select j.queue from jobwarden.jobs j where j.name = names.name and j.worker is null
      order by j.rank desc, j.run_at limit 1) as queue
    from names where name is not null
    union select name, queue from jobwarden.running`);
}
