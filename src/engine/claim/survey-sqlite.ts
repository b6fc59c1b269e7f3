import { sql } from "../../db/sql.js";
import { first, only, rows, type Work } from "../../db/work.js";
import { drillNames } from "../../ops/drill/queries.js";
import type { LanePosition, Survey } from "./claim.js";
import { rulesStamp } from "./limits/queries.js";

export function* survey(worker: string, names: readonly string[]): Work<Survey> {
  const lanes: LanePosition[] = [];
  const drills = yield* rows<{ name: string }>(drillNames);
  for (const name of [...names, ...drills.map((drill) => drill.name)]) {
    for (let below = Number.MAX_SAFE_INTEGER; ; ) {
      const head = yield* first<LanePosition>(sql`
        select name, rank, run_at, cast(j.id as text) as id from jobwarden.jobs j indexed by jobwarden.jobs_lanes
        where name = ${name} and rank < ${below} and worker is null order by rank desc, run_at, j.id limit 1`);
      if (!head) break;
      lanes.push(head);
      below = head.rank;
    }
  }
  const held = yield* rows<Survey["held"][number]>(
    sql`select cast(id as text) as id, claim from jobwarden.running where worker = ${worker}`,
  );
  const { now, stamp } = yield* only<Survey>(sql`select jobwarden.now() as now, ${rulesStamp} as stamp`);
  return { now, stamp, lanes, held };
}
