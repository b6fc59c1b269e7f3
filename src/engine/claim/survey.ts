import { fixedPlans } from "../../db/postgres/fixed-plans.js";
import { sql } from "../../db/sql.js";
import { only, type Work } from "../../db/work.js";
import { drillNames } from "../../ops/drill/queries.js";
import type { Survey } from "./claim.js";
import { rulesStamp } from "./limits/queries.js";

// The recursion hops from one rank to the next lower one, so it reads one job of each lane.
export const surveyFunction = sql`
  create function jobwarden.survey_v1(p_worker text, p_names text[]) returns text language plpgsql stable ${fixedPlans} as $$
  begin
    return json_build_object(
      'now', jobwarden.now(),
      'stamp', ${rulesStamp},
      'held', array(select json_build_object('id', id::text, 'claim', claim) from jobwarden.running where worker = p_worker),
      'lanes', array(
        with recursive lanes(name, rank, run_at, id) as (
          select name collate "C", 2147483647, null::bigint, null::bigint
          from (select unnest(p_names) as name union all ${drillNames}) names
          union all
          select head.* from lanes cross join lateral (
            select j.name, j.rank, j.run_at, j.id from jobwarden.jobs j
            where j.name = lanes.name and j.rank < lanes.rank and j.worker is null
            order by j.rank desc, j.run_at, j.id limit 1) head)
        select json_build_object('name', name, 'rank', rank, 'runAt', run_at, 'id', id::text) from lanes where id is not null));
  end $$`;

export function* survey(worker: string, names: readonly string[]): Work<Survey> {
  const { found } = yield* only<{ found: string }>(sql`select jobwarden.survey_v1(${worker}, ${names}) as found`);
  return JSON.parse(found) as Survey;
}
