import { distinct } from "../../base/collections.js";
import { MINUTE } from "../../base/duration.js";
import { parseStored, readable } from "../../db/left-out.js";
import { byDialect, inTexts, join, literal, type Sql, sql, tableOf } from "../../db/sql.js";
import { only, rows, run, type Work } from "../../db/work.js";
import { definitionLabel } from "../../engine/job/definitions.js";
import { isBuiltIn } from "../../engine/job/internal-names.js";
import { type Bucket, type EndedCount, toJobBuckets } from "./buckets.js";
import { BIN_GROWTH } from "./histogram.js";

/** About this many rows make a slice, so that one never holds the database for long. */
const SLICE_ROWS = 10_000;
const FEW_ROWS = 200;

/** One range of an index: the jobs of a name in one state, or its attempts with one outcome. */
interface Stream {
  source: "finished" | "attempts" | "past_deaths";
  name: string;
  label: string;
  busy: number;
}

interface CountedRow extends Omit<EndedCount, "failures"> {
  firstAt: number | null;
  lastAt: number | null;
  worker: string | null;
}

export interface Slice {
  from: number;
  /** What ended at this very time belongs to the next slice. */
  to: number;
  names: string[];
  buckets: Bucket<"job">[];
}

const finishedStates = sql`('succeeded', 'dead', 'dismissed', 'cancelled')`;

const sources = [
  {
    source: "finished",
    table: sql`jobwarden.finished`,
    column: sql`state`,
    labels: sql`('succeeded'), ('dead'), ('dismissed'), ('cancelled')`,
  },
  {
    source: "attempts",
    table: sql`jobwarden.attempts`,
    column: sql`outcome`,
    labels: sql`('failed'), ('timed-out'), ('lost'), ('snoozed'), ('suspended')`,
  },
] as const;

type Source = (typeof sources)[number];

/** Counts what ended from `from` on, by minute: up to `until`, or less far if that would be too much at once. */
export function* readSlice(from: number, until: number): Work<Slice> {
  const streams = from < until ? (yield* findStreams(from, until)).filter(({ name }) => !isBuiltIn(name)) : [];
  const names = [...new Set(streams.map(({ name }) => name))];
  if (names.length === 0) return { from, to: Math.max(from, until), names, buckets: [] };
  const busy = streams.filter((stream) => stream.busy === 1);
  const to = busy.length > 0 ? yield* endOfSlice(busy, from, until) : until;
  return { from, to, names, buckets: toJobBuckets(yield* withFailures(yield* countEnded(names, from, to))) };
}

/** When the row ended that is `skipped` rows into the stream `s`. */
function nthEnd({ table, column }: Source, from: number, until: number, skipped: number): Sql {
  return sql`(
    select t.ended_at from ${table} t where t.name = s.name and t.${column} = s.label and ${within(from, until)}
    order by t.ended_at limit 1 offset ${skipped})`;
}

function within(from: number, to: number): Sql {
  return sql`ended_at >= ${from} and ended_at < ${to}`;
}

function findStreams(from: number, until: number): Work<Stream[]> {
  const ofSource = (each: Source) => sql`
    select cast(${each.source} as text) as source, name, label,
      case when ${nthEnd(each, from, until, FEW_ROWS)} is null then 0 else 1 end as busy
    from (
      with recursive names(name) as (
        select min(name) from ${each.table}
        union all
        select (select min(name) from ${each.table} where name > names.name) from names where name is not null)
      select name, labels.column1 as label from names, (values ${each.labels}) labels where name is not null) s
    where ${nthEnd(each, from, until, 0)} is not null`;
  return rows(sql`
    ${join(sources.map(ofSource), " union all ")}
    union all select distinct 'past_deaths', name, 'dead', 0 from jobwarden.past_deaths where ${within(from, until)}`);
}

function* endOfSlice(busy: readonly Stream[], from: number, until: number): Work<number> {
  const share = Math.max(FEW_ROWS, Math.floor(SLICE_ROWS / busy.length));
  const ends = sources.map((each) => {
    const own = busy.filter(({ source }) => source === each.source);
    const table = tableOf(own, { name: ["text", ({ name }) => name], label: ["text", ({ label }) => label] });
    return sql`select ${nthEnd(each, from, until, share)} as at from ${table} s`;
  });
  const { at } = yield* only<{ at: number | null }>(sql`select min(at) as at from (${join(ends, " union all ")}) ends`);
  return at === null ? until : at + 1;
}

function binOf(ms: Sql): Sql {
  return sql`case when ${ms} < 1 then 0
    else 1 + cast(ceil(ln(cast(${ms} as double precision)) / ${literal(Math.log(BIN_GROWTH))}) as integer) end`;
}

/** PostgreSQL's JSON operators refuse a text that mentions NUL anywhere. A quote inside a value is escaped. */
function errorField(name: "class" | "code"): Sql {
  return byDialect({
    postgres: sql`substring(error from cast(${`"${name}":"([^"]*)"`} as text))`,
    sqlite: sql`error ->> ${name}`,
  });
}

/** One statement, so that a dead letter which is requeued meanwhile is seen exactly once. */
function countEnded(names: readonly string[], from: number, to: number): Work<CountedRow[]> {
  const minute = sql`ended_at / ${literal(MINUTE)} * ${literal(MINUTE)}`;
  const dueAt = sql`(case when run_at > created_at then run_at else created_at end)`;
  const firstStart = sql`(select max(a.started_at) from jobwarden.attempts a where a.job_id = f.id and a.number = 1)`;
  const times = (measure: string, ms: Sql) => sql`
    select name, at, cast(${measure} as text), ${binOf(ms)}, null, null, null, count(*), null, null, null
    from ended where state = 'succeeded' group by 1, 2, 4`;
  const queueOfJob = sql`coalesce(
    (select queue from jobwarden.jobs where id = job_id), (select queue from jobwarden.finished where id = job_id))`;
  // A dismissed dead letter has been counted as a death.
  return rows(sql`
    with ended as materialized (
      select name, queue, state, attempts, ${minute} as at, ended_at - started_at as duration,
        started_at - ${dueAt} as wait, ended_at - coalesce(case when attempts > 1 then ${firstStart} end, ${dueAt}) as taken
      from jobwarden.finished f
      where name ${inTexts(names)} and state in ${finishedStates} and ${within(from, to)}
        and (state <> 'dismissed' or dead_reason is null)
      union all
      select name, queue, 'dead', attempts, ${minute}, null, null, null from jobwarden.past_deaths
      where ${within(from, to)} and name ${inTexts(names)})
    select name, at, 'state' as measure, case when attempts > 1 then attempts - 1 else 0 end as bin, state as label,
      cast(null as text) as code, max(queue) as queue, count(*) as total,
      cast(null as bigint) as first_at, cast(null as bigint) as last_at, cast(null as text) as worker
    from ended group by 1, 2, 4, 5
    union all select name, at, 'unstarted', 0, null, null, null, count(*), null, null, null
    from ended where state = 'dead' and attempts = 0 group by 1, 2
    union all ${times("duration", sql`duration`)}
    union all ${times("wait", sql`wait`)}
    union all ${times("toSuccess", sql`taken`)}
    union all
    select name, at, 'waited', 0, null, null, ${queueOfJob}, total, null, null, null
    from (
      select name, ${minute} as at, max(job_id) as job_id, count(*) as total from jobwarden.attempts
      where name ${inTexts(names)} and outcome in ('suspended', 'snoozed') and ${within(from, to)} and error is null
      group by 1, 2) waits
    union all
    select name, at, measure, 0, class, code, ${queueOfJob}, total, first_at, last_at, worker
    from (
      select name, ${minute} as at, case when outcome = 'lost' then 'lost' else 'failed' end as measure,
        ${errorField("class")} as class, ${errorField("code")} as code, max(job_id) as job_id, count(*) as total,
        min(ended_at) as first_at, max(ended_at) as last_at, worker
      from jobwarden.attempts
      where name ${inTexts(names)} and outcome in ('failed', 'timed-out', 'lost') and ${within(from, to)}
      group by 1, 2, 3, 4, 5, worker) failures`);
}

/** A worker's release is on record for as long as the worker is, so the statistics keep it. */
function* withFailures(counts: readonly CountedRow[]): Work<EndedCount[]> {
  const workers = distinct(counts.flatMap(({ worker }) => worker ?? []));
  const releases = workers.length === 0 ? null : yield* readReleases(workers);
  return counts.map(({ worker, firstAt, lastAt, ...count }) =>
    worker === null || firstAt === null || lastAt === null
      ? count
      : { ...count, failures: { firstAt, release: releases?.get(worker) ?? null, lastAt } },
  );
}

function* readReleases(workers: readonly string[]): Work<Map<string, string | null>> {
  const published = yield* rows<{ publisher: string; body: string }>(sql`
    select publisher, body from jobwarden.definitions where kind = 'deployment' and publisher ${inTexts(workers)}`);
  return new Map(
    yield* readable(
      published,
      ({ publisher }) => definitionLabel("deployment", publisher),
      ({ publisher, body }) => [publisher, parseStored<{ release: string | null }>(body, "body").release] as const,
    ),
  );
}

/** Lists the jobs that snoozed in the slice, and forgets those that ended in it. After a suspension the count begins anew. */
export function* followSnoozers({ names, from, to }: Slice): Work<void> {
  if (names.length === 0) return;
  const snoozing = yield* rows<{ name: string }>(sql`
    select name from ${tableOf(names, { name: ["text", (name) => name] })} n
    where (select 1 from jobwarden.snoozers s where s.name = n.name limit 1) is not null`);
  if (snoozing.length > 0) {
    const inSlice = sql`name ${inTexts(snoozing.map(({ name }) => name))} and ${within(from, to)}`;
    yield* run(sql`
      delete from jobwarden.snoozers where job_id in (
        select id from jobwarden.finished where ${inSlice} and state in ${finishedStates}
        union all select job_id from jobwarden.attempts where ${inSlice} and outcome = 'suspended')`);
  }
  yield* run(sql`
    insert into jobwarden.snoozers (job_id, name, since)
    select job_id, name, min(ended_at) from jobwarden.attempts a
    where name ${inTexts(names)} and outcome = 'snoozed' and ${within(from, to)}
      and (select 1 from jobwarden.jobs j where j.id = a.job_id) is not null
      and (select 1 from jobwarden.attempts b where b.job_id = a.job_id and b.id > a.id and b.outcome = 'suspended' limit 1) is null
    group by job_id, name on conflict do nothing`);
}
