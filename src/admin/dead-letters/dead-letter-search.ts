import { allOf, byDialect, inIds, nothing, type Sql, sql } from "../../db/sql.js";
import { rows, type Work } from "../../db/work.js";
import type { ErrorClass, JobError } from "../../engine/job/job-error.js";
import type { Refs } from "../../engine/job/new-job.js";
import { shownRefs } from "../../engine/job/refs.js";
import { inDoubt } from "../inspect/job-counts.js";
import { idsWithRefs } from "../inspect/job-search.js";

const SAMPLE_SIZE = 5;

/** A dead letter must match every part that is not null. */
export interface DeadLetterFilter {
  ids: readonly string[] | null;
  name: string | null;
  class: ErrorClass | null;
  cause: string | null;
  incident: string | null;
  refs: Refs | null;
  key?: string | null;
}

/** One death of a job. If the job is requeued and dies again, that is another. */
export interface Death {
  id: string;
  name: string;
  endedAt: number;
}

/** The `from` and `where` of the matching rows `f`. */
function matching({ ids, name, class: errorClass, cause, incident, refs, key = null }: DeadLetterFilter): Sql {
  // To save a sort, SQLite would rather walk all of history by id or by name than read only the dead letters.
  const narrowed = ids !== null || name !== null || refs !== null;
  const index = narrowed ? nothing : byDialect({ sqlite: sql`indexed by jobwarden.finished_dead` });
  return sql`from jobwarden.finished f ${index} where f.state = 'dead' and ${allOf(
    ids !== null && sql`f.id ${inIds(ids)}`,
    name !== null && sql`f.name = ${name}`,
    key !== null && sql`f.key = ${key}`,
    errorClass !== null && sql`f.error_class = ${errorClass}`,
    cause !== null && sql`f.cause = ${cause}`,
    incident !== null && sql`f.incident_id = cast(${incident} as bigint)`,
    refs !== null && sql`f.id in (${idsWithRefs(refs)})`,
  )}`;
}

/** All that match, the oldest job first. */
export function* findDeaths(filter: DeadLetterFilter): Work<Death[]> {
  return yield* rows(sql`select cast(f.id as text) as id, name, ended_at ${matching(filter)} order by f.id`);
}

export function* findLatestDeadLetters(
  filter: DeadLetterFilter,
  after: Omit<Death, "name"> | null,
  limit: number,
): Work<string[]> {
  const earlier = after ? sql`and (f.ended_at, f.id) < (${after.endedAt}, cast(${after.id} as bigint))` : nothing;
  const found = yield* rows<{ id: string }>(
    sql`select cast(f.id as text) as id ${matching(filter)} ${earlier} order by f.ended_at desc, f.id desc limit ${limit}`,
  );
  return found.map((job) => job.id);
}

interface GroupFigures {
  name: string;
  cause: string | null;
  errorClass: ErrorClass | null;
  size: number;
  inDoubt: number;
  firstAt: number;
  lastAt: number;
}

export interface CauseGroup extends GroupFigures {
  /** Of the latest to die. */
  message: string | null;
  /** The latest to die comes first. */
  samples: { id: string; refs: Refs }[];
}

/** The largest group first. */
export function* groupDeadLetters(filter: DeadLetterFilter): Work<CauseGroup[]> {
  // "+ 0" keeps PostgreSQL from looking for a job's last attempt by walking all attempts backwards.
  const found = yield* rows<
    GroupFigures & { id: string; place: number; refs: string | null; error: string | null }
  >(sql`
    select cast(d.id as text) as id, name, cause, error_class, size, in_doubt, first_at, last_at, place, refs,
      case when place = 1 then (select error from jobwarden.attempts where id = (
        select max(a.id + 0) from jobwarden.attempts a where a.job_id = d.id)) end as error
    from (
      select f.id, name, cause, error_class, refs, count(*) over same as size, min(ended_at) over same as first_at,
        sum(${inDoubt}) over same as in_doubt,
        max(ended_at) over same as last_at, row_number() over (same order by ended_at desc, f.id desc) as place
      ${matching(filter)} window same as (partition by name, cause)
    ) d where place <= ${SAMPLE_SIZE} order by size desc, name, cause, place`);
  const groups: CauseGroup[] = [];
  for (const { id, place, refs, error, ...figures } of found) {
    const message = error === null ? null : (JSON.parse(error) as JobError).message;
    if (place === 1) groups.push({ ...figures, message, samples: [] });
    groups.at(-1)?.samples.push({ id, refs: shownRefs(refs) });
  }
  return groups;
}
