import { UsageError } from "../../base/errors.js";
import { type Sql, sql } from "../../db/sql.js";
import { rows, type Work } from "../../db/work.js";
import { readWorkersPolicies } from "../job/definitions.js";
import type { NewJob } from "../job/new-job.js";

interface Caller {
  id: string;
  name: string | null;
  key: string | null;
}

/**
 * With `ordered`, a job keeps its key while it waits, so a child behind it would never start. A mere cap is no such trap: a
 * suspended job does not count toward it. The jobs are of one type.
 */
export function* refuseHeldKeys(parentId: string, step: string, jobs: readonly NewJob[]): Work<void> {
  const [first] = jobs;
  if (!first || first.groupKey === null) return;
  const keys = new Set(jobs.map((job) => job.groupKey));
  const holder = (yield* readCallers(parentId)).find(({ name, key }) => name === first.name && keys.has(key));
  if (!holder || !(yield* readWorkersPolicies()).get(first.name)?.ordered) return;
  const who = holder.id === parentId ? "this job" : `job ${holder.id}, which waits for this one`;
  throw new UsageError(
    `"${step}" would wait for ever. It calls "${first.name}" under the same key as ${who}, and with perKey.ordered ` +
      "the child could start only after that has ended. Use ctx.enqueue, or call a job of another type or key.",
  );
}

/** A job and all above it that wait for it. A dead letter among them holds its key again when it is requeued. */
function readCallers(id: string): Work<Caller[]> {
  const of = (column: Sql) => sql`coalesce((select ${column} from jobwarden.jobs j where j.id = line.id),
    (select ${column} from jobwarden.finished f where f.id = line.id and f.state = 'dead'))`;
  return rows(sql`
    with recursive line(id) as (
      select cast(${id} as bigint) union all
      select (select c.parent_id from jobwarden.children c where c.job_id = line.id and c.state is null) from line where id is not null)
    select cast(id as text) as id, ${of(sql`name`)} as name, ${of(sql`group_key`)} as key from line where id is not null`);
}
