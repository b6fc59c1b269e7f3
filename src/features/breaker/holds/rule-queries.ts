import { forUpdate, inIds, sql } from "../../../db/sql.js";
import { first, only, rows, type Work } from "../../../db/work.js";
import { type JobError, parseJobError } from "../../../engine/job/job-error.js";
import type { Refs } from "../../../engine/job/new-job.js";
import { parseRefs } from "../../../engine/job/refs.js";
import type { Hold } from "./policy.js";
import { selectKeyHolds, typesAmong } from "./queries.js";

const SAMPLE_READ = 20;

export interface SampledJob {
  id: string;
  refs: Refs;
}

const alarming = sql`jobwarden.key_holds where alarm_at is not null`;

export const anyKeyAlarming = sql`exists (select 1 from ${alarming})`;

export function typesWithAlarmingKeys(): Work<string[]> {
  return typesAmong(alarming);
}

/** False if the job type has none. */
export function* lockAlarmingKey(name: string): Work<boolean> {
  return (yield* first(sql`select 1 from ${alarming} and name = ${name} limit 1 ${forUpdate}`)) !== undefined;
}

/** The keys that people should know of, the newest first. */
export function readAlarmingKeys(name: string, most: number): Work<Map<string, Hold>> {
  return selectKeyHolds(name, sql`alarm_at is not null order by alarm_at desc, key limit ${most}`);
}

export function* countAlarmingKeys(name: string, after: number, most: number): Work<number> {
  const some = sql`select 1 from jobwarden.key_holds where name = ${name} and alarm_at > ${after} limit ${most}`;
  return (yield* only<{ total: number }>(sql`select count(*) as total from (${some}) k`)).total;
}

/** The unfinished jobs of a key, counted up to `most`. */
export function* readBacklog(name: string, key: string, most: number): Work<{ total: number; sample: SampledJob[] }> {
  const own = sql`jobwarden.jobs j where name = ${name} and group_key = ${key} order by j.id`;
  const { total } = yield* only<{ total: number }>(
    sql`select count(*) as total from (select 1 from ${own} limit ${most}) j`,
  );
  const sample = yield* rows<JobRow>(sql`select cast(j.id as text) as id, refs from ${own} limit ${SAMPLE_READ}`);
  return { total, sample: sample.map(sampled) };
}

/** In the order given. Those that have been pruned are left out. */
export function* readJobs(ids: readonly string[]): Work<SampledJob[]> {
  const found = yield* rows<JobRow>(sql`
    select cast(j.id as text) as id, refs from jobwarden.jobs j where j.id ${inIds(ids)}
    union all select cast(f.id as text), refs from jobwarden.finished f where f.id ${inIds(ids)}`);
  return found.sort((a, b) => ids.indexOf(a.id) - ids.indexOf(b.id)).map(sampled);
}

type JobRow = { id: string; refs: string | null };

function sampled({ id, refs }: JobRow): SampledJob {
  return { id, refs: parseRefs(refs) };
}

export function* readLatestError(jobId: string): Work<JobError | null> {
  const attempt = yield* first<{ error: string }>(sql`
    select error from jobwarden.attempts where job_id ${inIds([jobId])} and error is not null order by id desc limit 1`);
  return attempt ? parseJobError(attempt.error) : null;
}
