import { compareIds } from "../../../base/ids.js";
import { fixedPlans, onceIfSame } from "../../../db/postgres/statements.js";
import { type Dialect, forUpdate, inIds, SEPARATOR, type Sql, separator, sql, tableOf } from "../../../db/sql.js";
import { databaseTime, only, rows, run, type Work } from "../../../db/work.js";
import type { Fence } from "../../claim/claim.js";
import type { JournalEntry, Position } from "./journal.js";

/** In an upsert into `journal as j`: a later checkpoint of the same attempt is stored. See `checkpointEntry`. */
export const isOvertaken = sql`(j.kind = 'checkpoint' and coalesce(j.trail, '') = excluded.trail and j.position > excluded.position)`;

/** A sign of life from an attempt, with what it has to save. */
export interface JournalWrite {
  fence: Fence;
  /**
   * How long ago the handler gave the sign. Writes are merged, and a late one must not make a job look livelier.
   * Null for entries that come with no sign.
   */
  ageMs: number | null;
  /** Null for a bare heartbeat. */
  position: Position | null;
  entries: readonly JournalEntry[];
}

/** What some writes come to for one job. */
interface MergedWrite {
  fence: Fence;
  ageMs: number | null;
  /** The JSON of its position, up to the time that ends it. */
  progress: string | null;
  progressAgeMs: number;
  journaled: number;
  entries: Map<string, JournalEntry>;
}

/** Locks the jobs, and returns a test for whether an attempt still holds its job. */
export function lockFences(fences: readonly Fence[]): Work<(fence: Fence) => boolean> {
  return checkFences(fences, forUpdate);
}

/** Tells which of these attempts hold their job. One that has lost it never holds it again. */
export function* checkFences(fences: readonly Fence[], lock: Sql = sql``): Work<(fence: Fence) => boolean> {
  const jobs = yield* rows<Fence>(sql`
    select cast(j.id as text) as id, worker, claim from jobwarden.jobs j
    where j.id ${inIds(fences.map((fence) => fence.id))} order by j.id ${lock}`);
  const byId = new Map(jobs.map((job) => [job.id, job]));
  return ({ id, worker, claim }) => byId.get(id)?.worker === worker && byId.get(id)?.claim === claim;
}

/** Locks the jobs and records a sign of life. Returns a test for whether an attempt still holds its job. */
export function* noteAlive(fences: readonly Fence[]): Work<(fence: Fence) => boolean> {
  if (fences.length === 0) return () => false;
  const holds = yield* lockFences(fences);
  const ids = fences.filter(holds).map(({ id }) => id);
  yield* run(sql`update jobwarden.jobs set moved_at = jobwarden.now() where id ${inIds(ids)}`);
  return holds;
}

/** Commits these entries, by default with a sign of life. False if the attempt no longer holds its job. */
export function* writeEntries(
  dialect: Dialect,
  fence: Fence,
  entries: readonly JournalEntry[],
  ageMs: 0 | null = 0,
): Work<boolean> {
  const [held] = yield* writeJournal(dialect, [{ fence, ageMs, position: null, entries }]);
  return held === true;
}

/** Applies the writes in order. Returns for each whether its attempt still held the job. Safe to repeat. */
export function* writeJournal(dialect: Dialect, writes: readonly JournalWrite[]): Work<boolean[]> {
  const jobs = mergeWrites(writes);
  const held = new Set(yield* (dialect === "postgres" ? writeToPostgres : writeToSqlite)([...jobs.values()]));
  return writes.map(({ fence }) => held.has(fence.id) && jobs.get(fence.id)?.fence.claim === fence.claim);
}

/** The writes are one worker's, whose claims count up. So of two attempts at one job, only the later can hold it. */
function mergeWrites(writes: readonly JournalWrite[]): Map<string, MergedWrite> {
  const jobs = new Map<string, MergedWrite>();
  for (const { fence, ageMs, position, entries } of writes) {
    let job = jobs.get(fence.id);
    if (job && job.fence.claim > fence.claim) continue;
    if (job?.fence.claim !== fence.claim) {
      job = { fence, ageMs: null, progress: null, progressAgeMs: 0, journaled: 0, entries: new Map() };
      jobs.set(fence.id, job);
    }
    if (ageMs !== null) job.ageMs = Math.max(0, Math.floor(ageMs) - 1);
    if (position) {
      job.progress = `${JSON.stringify(position).slice(0, -1)},"at":`;
      job.progressAgeMs = job.ageMs ?? 0;
    }
    for (const entry of entries) {
      job.entries.set(`${entry.kind} ${entry.name}`, entry);
      if (isForRetries(entry)) job.journaled = 1;
    }
  }
  return jobs;
}

function isForRetries({ kind }: JournalEntry): boolean {
  return kind !== "calls" && kind !== "hidden-failure" && kind !== "log" && kind !== "throttle";
}

type JobEntry = { id: string; entry: JournalEntry };

function entriesOf(jobs: readonly MergedWrite[]): JobEntry[] {
  return jobs.flatMap(({ fence: { id }, entries }) => Array.from(entries.values(), (entry) => ({ id, entry })));
}

const entryColumns = {
  job_id: ["bigint", ({ id }) => id],
  kind: ["text", ({ entry }) => entry.kind],
  name: ["text", ({ entry }) => entry.name],
  position: ["bigint", ({ entry }) => entry.position],
  parent: ["text", ({ entry }) => entry.parent ?? null],
  at_most_once: ["bigint", ({ entry }) => Number(entry.atMostOnce)],
  value: ["text", ({ entry }) => entry.value?.text ?? null],
  secrets: ["text", ({ entry }) => entry.value?.secrets ?? null],
  trail: ["text", ({ entry }) => entry.trail ?? null],
} satisfies Record<string, ["bigint" | "text", (row: JobEntry) => string | number | null]>;

/** For a row `j` of `jobs`. `field` gives a part of its `MergedWrite`. */
function movedColumns(now: Sql, field: (name: Sql) => Sql): Sql {
  const at = sql`${now} - ${field(sql`age`)}`;
  return sql`moved_at = case when ${at} > j.moved_at then ${at} else j.moved_at end,
    progress = coalesce(${field(sql`progress`)} || cast(${now} - ${field(sql`progress_age`)} as bigint) || '}', j.progress),
    journaled = j.journaled | ${field(sql`journaled`)}`;
}

/** A finished step is never reopened: a transaction step can have committed although its attempt saw an error. */
function saveEntries(now: Sql, from: Sql): Sql {
  return sql`
    insert into jobwarden.journal as j (job_id, kind, name, position, parent, at_most_once, value, secrets, trail,
      started_at, ended_at)
    select e.*, ${now}, case when e.value is not null then ${now} end from ${from}
    on conflict (job_id, kind, name) do update set position = excluded.position, at_most_once = excluded.at_most_once,
      ended_at = excluded.ended_at, value = excluded.value, secrets = excluded.secrets, trail = excluded.trail,
      started_at = case when excluded.ended_at is null then excluded.started_at else j.started_at end
    where (j.ended_at is null or j.kind <> 'step') and not ${isOvertaken}`;
}

/** Returns the ids of the jobs that were still held. */
function* writeToSqlite(jobs: readonly MergedWrite[]): Work<string[]> {
  const now = sql`${yield* databaseTime()}`;
  const table = tableOf(jobs, {
    job_id: ["bigint", (job) => job.fence.id],
    holder: ["text", (job) => job.fence.worker],
    held_by: ["bigint", (job) => job.fence.claim],
    age: ["bigint", (job) => job.ageMs],
    progress: ["text", (job) => job.progress],
    progress_age: ["bigint", (job) => job.progressAgeMs],
    journaled: ["bigint", (job) => job.journaled],
  });
  // "+" keeps the planner off the index of running jobs.
  const moved = yield* rows<{ id: string }>(sql`
    update jobwarden.jobs as j set ${movedColumns(now, (name) => sql`w.${name}`)}
    from ${table} w where j.id = w.job_id and +j.worker = w.holder and j.claim = w.held_by returning cast(id as text) as id`);
  const held = new Set(moved.map(({ id }) => id));
  const entries = entriesOf(jobs.filter(({ fence }) => held.has(fence.id)));
  if (entries.length > 0) yield* run(saveEntries(now, sql`${tableOf(entries, entryColumns)} e where true`));
  return [...held];
}

/** `width_bucket` is a binary search in the sorted ids. */
const ofJob = (name: Sql) => sql`p_${name}[width_bucket(j.id, p_ids)]`;
const split = (text: Sql) => sql`string_to_array(${text} collate "C", ${separator}, '')`;

/**
 * The same in one round trip. The index gives the jobs, and so locks them, in the order of their ids. Each list of JSON
 * comes as one text, which spares it the escaping of an array.
 */
export const journalFunction = sql`
  create function jobwarden.write_journal_v1(
    p_ids bigint[], p_worker text[], p_claim bigint[], p_age bigint[], p_positions text, p_progress_age bigint[],
    p_journaled integer[], p_job_ids bigint[], p_kinds text[], p_names text[], p_places integer[], p_parents text[],
    p_at_most_once integer[], p_values text, p_secrets text[], p_trails text
  ) returns text language plpgsql ${fixedPlans} set lock_timeout = '5s' as $$
  declare
    v_now bigint := jobwarden.now();
    p_progress text[] := ${split(sql`p_positions`)};
    v_held bigint[];
  begin
    with moved as (
      update jobwarden.jobs j set ${movedColumns(sql`v_now`, ofJob)}
      where j.id = any(p_ids) and j.claim = ${ofJob(sql`claim`)} and j.worker = coalesce(${ofJob(sql`worker`)}, p_worker[1])
      returning j.id)
    select array_agg(id) into v_held from moved;
    ${saveEntries(
      sql`v_now`,
      sql`(select unnest(p_job_ids), unnest(p_kinds), unnest(p_names), unnest(p_places), unnest(p_parents),
        unnest(p_at_most_once), unnest(${split(sql`p_values`)}), unnest(p_secrets), unnest(${split(sql`p_trails`)})
      ) e(job_id, kind, name, position, parent, at_most_once, value, secrets, trail)
      where cardinality(v_held) = cardinality(p_ids) or e.job_id = any(v_held)`,
    )};
    return array_to_string(v_held, ',');
  end $$`;

function* writeToPostgres(given: readonly MergedWrite[]): Work<string[]> {
  const jobs = given.toSorted((a, b) => compareIds(a.fence.id, b.fence.id));
  const entries = entriesOf(jobs);
  const column = (name: keyof typeof entryColumns) => entries.map((entry) => entryColumns[name][1](entry));
  const { held } = yield* only<{ held: string | null }>(sql`
    select jobwarden.write_journal_v1(${jobs.map((job) => job.fence.id)}, ${onceIfSame(jobs.map((job) => job.fence.worker))},
      ${jobs.map((job) => job.fence.claim)}, ${jobs.map((job) => job.ageMs)}, ${jobs.map((job) => job.progress).join(SEPARATOR)},
      ${jobs.map((job) => job.progressAgeMs)}, ${jobs.map((job) => job.journaled)},
      ${column("job_id")}, ${column("kind")}, ${column("name")}, ${column("position")}, ${column("parent")},
      ${column("at_most_once")}, ${column("value").join(SEPARATOR)}, ${column("secrets")}, ${column("trail").join(SEPARATOR)}) as held`);
  return held?.split(",") ?? [];
}
