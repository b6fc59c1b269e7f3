import type { HeldJobs } from "../core/rules/breaker-open.js";
import { parseRefs } from "./refs.js";
import { sql } from "./sql.js";
import { only, rows, type Work } from "./work.js";

const SAMPLE_READ = 200;

/** The waiting jobs of a name that are due or have been tried. One that was enqueued for later is not held yet. */
export function* readHeldJobs(name: string): Work<HeldJobs> {
  const held = sql`jobwarden.jobs j
    where name = ${name} and worker is null and (run_at <= jobwarden.now() or started_at is not null)`;
  const { total } = yield* only<{ total: number }>(sql`select count(*) as total from ${held}`);
  const sample = yield* rows<{ id: string; refs: string | null }>(
    sql`select cast(j.id as text) as id, refs from ${held} order by rank desc, run_at, j.id limit ${SAMPLE_READ}`,
  );
  return { total, sample: sample.map(({ id, refs }) => ({ id, refs: parseRefs(refs) })) };
}
