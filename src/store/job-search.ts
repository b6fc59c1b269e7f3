import { type FinishedState, type JobState, jobStates } from "../core/job-view.js";
import type { Refs } from "../core/new-job.js";
import { allOf, byDialect, inIds, inTexts, join, type Sql, sql, tableOf } from "./sql.js";
import { rows, type Work } from "./work.js";

/**
 * History is indexed by when jobs ended, not by id. Reading this many more than asked for, and sorting those by id,
 * finds the newest jobs unless that many older ones ended after them.
 */
const OVERTAKEN_BY = 1000;

export interface JobFilter {
  name: string | null;
  /** Any of these. */
  states: readonly JobState[];
  refs: Refs | null;
}

/** The ids of the newest jobs that match, newest first. */
export function* findJobs(filter: JobFilter, limit: number): Work<string[]> {
  const sources = filter.refs
    ? [byRefs(filter, filter.refs)]
    : [...unfinished(filter), ...(yield* finished(filter, limit))];
  if (sources.length === 0) return [];
  const newest = sources.map((source) => sql`select id from (${source} order by 1 desc limit ${limit}) s`);
  const found = yield* rows<{ id: string }>(sql`
    select cast(n.id as text) as id from (${join(newest, " union all ")}) n order by n.id desc limit ${limit}`);
  return found.map((job) => job.id);
}

function named(name: string | null): Sql | false {
  return name !== null && sql`name = ${name}`;
}

function unfinished({ name, states }: JobFilter): Sql[] {
  return [
    states.includes("queued") && sql`select id from jobwarden.jobs where ${allOf(sql`worker is null`, named(name))}`,
    states.includes("running") && sql`select id from jobwarden.running where ${allOf(named(name))}`,
  ].filter((source) => source !== false);
}

function* finished({ name, states }: JobFilter, limit: number): Work<Sql[]> {
  const wanted = states.filter((state): state is FinishedState => state !== "queued" && state !== "running");
  if (wanted.length === 0) return [];
  // Nearly all of history is successes, so walking the ids backwards soon has enough of them.
  if (name === null && wanted.includes("succeeded")) {
    return [sql`select id from jobwarden.finished where state ${inTexts(wanted)}`];
  }
  const names = name === null ? yield* finishedNames() : [name];
  const ranges = tableOf(
    names.flatMap((each) => wanted.map((state) => ({ name: each, state }))),
    { name: ["text", (range) => range.name], state: ["text", (range) => range.state] },
  );
  const latest = sql`
    select id from jobwarden.finished where name = r.name and state = r.state
    order by ended_at desc limit ${limit + OVERTAKEN_BY}`;
  return [
    byDialect({
      postgres: sql`select f.id from ${ranges} r cross join lateral (${latest}) f`,
      sqlite: sql`select f.id from ${ranges} r cross join jobwarden.finished f where f.id in (${latest})`,
    }),
  ];
}

function byRefs({ name, states }: JobFilter, refs: Refs): Sql {
  // Scalar subqueries stay one probe for each job with the ref; the planner may turn "exists" into a scan.
  const state = sql`coalesce(
    (select case when worker is null then 'queued' else 'running' end from jobwarden.jobs
      where ${allOf(sql`id = r.id`, named(name))}),
    (select state from jobwarden.finished where ${allOf(sql`id = r.id`, named(name))}))`;
  return sql`select r.id from (${idsWithRefs(refs)}) r where ${state} ${inTexts(states)}`;
}

/** Selects the `id` of every job that has all of these refs. There must be at least one. */
export function idsWithRefs(refs: Refs): Sql {
  const conditions = Object.entries(refs).map(([key, value], index) =>
    index === 0
      ? sql`x.key = ${key} and x.value = ${value}`
      : sql`exists (select 1 from jobwarden.refs where job_id = x.job_id and key = ${key} and value = ${value})`,
  );
  return sql`select x.job_id as id from jobwarden.refs x where ${allOf(...conditions)}`;
}

export function anyJob(filter: Partial<JobFilter>): JobFilter {
  return { name: null, states: jobStates, refs: null, ...filter };
}

/** The names in history, at one index probe for each. "select distinct" would read every row. */
export function* finishedNames(): Work<string[]> {
  const found = yield* rows<{ name: string }>(sql`
    with recursive names(name) as (
      select min(name) from jobwarden.finished
      union all
      select (select min(f.name) from jobwarden.finished f where f.name > names.name) from names where name is not null)
    select name from names where name is not null`);
  return found.map((row) => row.name);
}

export interface UnfinishedFilter {
  ids: readonly string[] | null;
  name: string | null;
  key: string | null;
  refs: Refs | null;
}

/** The ids of all queued and running jobs that match, oldest first. */
export function* findUnfinished({ ids, name, key, refs }: UnfinishedFilter): Work<string[]> {
  const matches = allOf(
    ids !== null && sql`j.id ${inIds(ids)}`,
    named(name),
    key !== null && sql`key = ${key}`,
    refs !== null && sql`j.id in (${idsWithRefs(refs)})`,
  );
  const found = yield* rows<{ id: string }>(
    sql`select cast(j.id as text) as id from jobwarden.jobs j where ${matches} order by j.id`,
  );
  return found.map((job) => job.id);
}
