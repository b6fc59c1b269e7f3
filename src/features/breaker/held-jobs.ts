import { sql } from "../../db/sql.js";
import { only, rows, type Work } from "../../db/work.js";
import { parseRefs } from "../../engine/job/refs.js";
import type { HeldJobs } from "./breaker-open.js";

const SAMPLE_READ = 200;

/** The jobs of a name that are due, under way or have been tried. One that was enqueued for later is not held yet. */
export function* readHeldJobs(name: string): Work<HeldJobs> {
  const held = sql`jobwarden.jobs j
    where name = ${name} and worker is null and (run_at <= jobwarden.now() or started_at is not null)`;
  const running = sql`jobwarden.running j where name = ${name}`;
  // Each in one statement, so that a probe which starts or fails meanwhile is there exactly once.
  const { total } = yield* only<{ total: number }>(
    sql`select (select count(*) from ${held}) + (select count(*) from ${running}) as total`,
  );
  const columns = sql`cast(j.id as text) as id, refs`;
  const sample = yield* rows<{ id: string; refs: string | null }>(sql`
    select * from (select ${columns} from ${running} limit ${SAMPLE_READ}) r union all
    select * from (select ${columns} from ${held} order by rank desc, run_at, j.id limit ${SAMPLE_READ}) w`);
  return { total, sample: sample.map(({ id, refs }) => ({ id, refs: parseRefs(refs) })) };
}
