import { fixedPlans } from "../../../db/postgres/fixed-plans.js";
import { type Sql, sql } from "../../../db/sql.js";
import { mayBeDropped } from "./droppable.js";

// Left to itself the planner reads every queue's jobs for these. A function's settings end with it, so they are safe in
// a caller's transaction too.
export const waitingFunctions: Sql[] = [
  sql`create function jobwarden.count_waiting_v1(p_name text, p_most integer) returns bigint
    language plpgsql ${fixedPlans} as $$
    begin
      return (select count(*) from (
        select 1 from jobwarden.jobs j where j.name = p_name and j.worker is null
        order by j.rank desc, j.run_at, j.id limit p_most) w);
    end $$`,

  // "+ 0" keeps it from walking all jobs by id.
  sql`create function jobwarden.lock_oldest_v1(p_names text[], p_count integer) returns setof bigint
    language plpgsql ${fixedPlans} as $$
    begin
      return query select j.id from jobwarden.jobs j
        where j.name = any(p_names) and j.worker is null and ${mayBeDropped}
        order by j.id + 0 limit p_count for update skip locked;
    end $$`,
];
