import { groupBy } from "../../base/collections.js";
import { byDialect, type Dialect, forUpdate, inIds, skipLocked, sql, tableOf } from "../../db/sql.js";
import { inChunks, rows, run, type Work } from "../../db/work.js";
import type { NewJob } from "../job/new-job.js";
import { buryExpired, expiresAt } from "../settle/expiry.js";

const KEYS_AT_ONCE = 5_000;

export interface NamedKey {
  name: string;
  key: string;
}

const keyColumns = {
  name: ["text", (each) => each.name],
  key: ["text", (each) => each.key],
} satisfies Record<string, ["text", (each: NamedKey) => string]>;

export interface KeyHolder extends NamedKey {
  id: string;
  /** `kept` is a succeeded job within its `keepKeyFor`. */
  stage: "unstarted" | "started" | "kept";
  /** When its `expireAfter` ran out, if it has. */
  expiredAt: number | null;
}

export interface KeyPlan {
  inserts: NewJob[];
  /** Stored jobs, by id, that take another's input and options. */
  replacements: Map<string, NewJob>;
  /** For each job asked for, the stored job or the insert that stands for it. */
  answers: ({ id: string } | { insert: number; created: boolean })[];
}

/** A name has no line break, so this cannot be ambiguous. */
export function keyOf(job: { name: string; key: string | null }): string {
  return `${job.name}\n${job.key}`;
}

/** Decides jobs in order, as if each had been enqueued on its own. `holders` are oldest first. */
export function planKeys(jobs: readonly NewJob[], holders: readonly KeyHolder[]): KeyPlan {
  const plan: KeyPlan = { inserts: [], replacements: new Map(), answers: [] };
  const newest = new Map<string, KeyHolder>();
  for (const holder of holders) {
    if (holder.stage !== "kept" || !newest.has(keyOf(holder))) newest.set(keyOf(holder), holder);
  }
  const inserted = new Map<string, number>();

  for (const job of jobs) {
    const key = job.key === null ? undefined : keyOf(job);
    const insert = key === undefined ? undefined : inserted.get(key);
    const holder = key === undefined ? undefined : newest.get(key);
    if (insert !== undefined) {
      if (job.replace) plan.inserts[insert] = { ...job, afterId: plan.inserts[insert]?.afterId ?? null };
      plan.answers.push({ insert, created: false });
    } else if (holder && (!job.replace || holder.stage === "unstarted")) {
      if (job.replace) plan.replacements.set(holder.id, job);
      plan.answers.push({ id: holder.id });
    } else {
      if (key !== undefined) inserted.set(key, plan.inserts.length);
      plan.answers.push({ insert: plan.inserts.length, created: true });
      plan.inserts.push(holder?.stage === "started" ? { ...job, afterId: holder.id } : job);
    }
  }
  return plan;
}

/** Makes other transactions wait for this one before they use the same keys. Read the holders afterwards. */
export function* lockKeys(dialect: Dialect, keys: readonly NamedKey[]): Work<void> {
  if (dialect === "sqlite" || keys.length === 0) return;
  // An insert waits for the transaction that wrote the same key, even if that one has deleted the row again. So the
  // table is always empty, and unlike advisory locks it holds any number of keys. The order prevents deadlocks.
  yield* run(sql`select jobwarden.lock_keys_v1(${keys.map((each) => each.name)}, ${keys.map((each) => each.key)})`);
}

/** The unfinished jobs that hold these keys, and succeeded ones within their `keepKeyFor`, oldest first. */
export function* keyHolders(keys: readonly NamedKey[]): Work<KeyHolder[]> {
  if (keys.length === 0) return [];
  const table = tableOf(keys, keyColumns);
  const unfinished = sql`
    select j.id, j.name, j.key, case when j.started_at is null then 'unstarted' else 'started' end as stage,
      case when ${expiresAt} <= jobwarden.now() then ${expiresAt} end as expired_at`;
  const kept = sql`select f.id, f.name, f.key, 'kept' as stage, cast(null as bigint) as expired_at`;
  const stillKept = sql`f.keep_key_ms is not null and f.state = 'succeeded' and f.ended_at + f.keep_key_ms > jobwarden.now()`;
  // One statement, so a job that finishes meanwhile is seen in exactly one table. On PostgreSQL the lateral join
  // keeps the plan at one index probe for each key, whatever the statistics say.
  const holders = byDialect({
    postgres: sql`
      select h.* from ${table} k cross join lateral (
        ${unfinished} from jobwarden.jobs j where j.name = k.name and j.key = k.key union all
        ${kept} from jobwarden.finished f where f.name = k.name and f.key = k.key and ${stillKept} offset 0) h`,
    sqlite: sql`
      ${unfinished} from ${table} k cross join jobwarden.jobs j on j.name = k.name and j.key = k.key union all
      ${kept} from ${table} k cross join jobwarden.finished f indexed by jobwarden.finished_keys
        on f.name = k.name and f.key = k.key where ${stillKept}`,
  });
  return yield* rows(
    sql`select cast(h.id as text) as id, name, key, stage, expired_at from (${holders}) h order by h.id`,
  );
}

/** Of these jobs, locks those that have still never started. One that a worker is just claiming is left out. */
export function* lockUnstarted(ids: readonly string[]): Work<Set<string>> {
  if (ids.length === 0) return new Set();
  const locked = yield* rows<{ id: string }>(
    sql`select cast(j.id as text) as id from jobwarden.jobs j where j.id ${inIds(ids)} and started_at is null ${skipLocked}`,
  );
  return new Set(locked.map((job) => job.id));
}

// A job learns that it is superseded when the newer input is enqueued, since the newer job may be pruned long before
// anyone requeues the older. The mark is in the journal, so it needs no lock on the job and follows it when it dies.

const deadOfKey = sql`jobwarden.finished f ${byDialect({ sqlite: sql`indexed by jobwarden.finished_dead_keys` })}`;
const hasKey = sql`f.name = k.name and f.key = k.key and f.state = 'dead' and f.key is not null`;

/** The dead letters before this one have their marks, so an outage's thousandth does not look at them all again. */
const lastMarked = sql`coalesce((
  select f.id from ${deadOfKey} where ${hasKey} and (
    select 1 from jobwarden.journal m where m.job_id = f.id and m.kind = 'superseded' and m.name = '') is not null
  order by f.id desc limit 1), 0)`;

/** Marks the other unfinished jobs and dead letters that have the keys of these jobs. The keys must be locked. */
export function* supersedeOthers(newest: readonly (NamedKey & { id: string })[]): Work<void> {
  const keys = tableOf(newest, { ...keyColumns, newest: ["bigint", (job) => job.id] });
  // One statement, so a job that dies meanwhile is seen in exactly one table. "+ 0" keeps PostgreSQL from walking
  // all of history by id.
  const others = byDialect({
    postgres: sql`
      select o.id, k.newest from ${keys} k cross join lateral (
        select j.id from jobwarden.jobs j where j.name = k.name and j.key = k.key union all
        select f.id from ${deadOfKey} where ${hasKey} and f.id + 0 > ${lastMarked} offset 0) o`,
    sqlite: sql`
      select j.id, k.newest from ${keys} k cross join jobwarden.jobs j on j.name = k.name and j.key = k.key union all
      select f.id, k.newest from ${keys} k cross join ${deadOfKey} where ${hasKey} and f.id > ${lastMarked}`,
  });
  yield* run(sql`
    insert into jobwarden.journal (job_id, kind, name, value, started_at)
    select id, 'superseded', '', cast(newest as text), jobwarden.now() from (${others}) others where id <> newest
    on conflict do nothing`);
}

/** For each of these jobs that is superseded, a job that was given a newer input. */
export function* readSuperseded(ids: readonly string[]): Work<Map<string, string>> {
  if (ids.length === 0) return new Map();
  const marks = yield* rows<{ id: string; value: string }>(sql`
    select cast(job_id as text) as id, value from jobwarden.journal where job_id ${inIds(ids)} and kind = 'superseded'`);
  return new Map(marks.map(({ id, value }) => [id, value]));
}

/**
 * The holders of locked keys, once the expired ones are buried: such a job would take the new one with it. A successor that is
 * to be replaced is waited for too. Whoever has it locked may be ending it, and a job behind it would then run beside the first.
 */
function* liveHolders(keys: readonly NamedKey[], replacing: ReadonlySet<string>): Work<KeyHolder[]> {
  const holders = yield* keyHolders(keys);
  const successors = [
    ...groupBy(
      holders.filter(({ stage }) => stage !== "kept"),
      keyOf,
    ),
  ].flatMap(([key, own]) => (replacing.has(key) ? own.slice(1).filter(({ stage }) => stage === "unstarted") : []));
  const unsure = new Set([...successors, ...holders.filter(({ expiredAt }) => expiredAt !== null)].map(({ id }) => id));
  if (unsure.size === 0) return holders;
  yield* run(sql`select 1 from jobwarden.jobs j where j.id ${inIds([...unsure])} order by j.id ${forUpdate}`);
  const now = yield* keyHolders(keys);
  const expired = now.flatMap(({ id, expiredAt }) =>
    expiredAt !== null && unsure.has(id) ? { id, expiresAt: expiredAt } : [],
  );
  yield* buryExpired(expired);
  return now.filter(({ id, expiredAt }) => expiredAt === null || !unsure.has(id));
}

/** Locks the keys of these jobs and returns their holders. One that a worker is just claiming counts as started. */
export function* lockHolders(dialect: Dialect, jobs: readonly NewJob[]): Work<KeyHolder[]> {
  const keys = new Map<string, NamedKey>();
  const replacing = new Set<string>();
  for (const job of jobs) {
    if (job.key === null) continue;
    keys.set(keyOf(job), { name: job.name, key: job.key });
    if (job.replace) replacing.add(keyOf(job));
  }
  const found = yield* inChunks([...keys.values()], KEYS_AT_ONCE, function* (chunk) {
    yield* lockKeys(dialect, chunk);
    return yield* liveHolders(chunk, replacing);
  });
  const holders = found.flat();
  const editable = (holder: KeyHolder) => holder.stage === "unstarted" && replacing.has(keyOf(holder));
  const locked = yield* lockUnstarted(holders.filter(editable).map((holder) => holder.id));
  return holders.map((holder) =>
    editable(holder) && !locked.has(holder.id) ? { ...holder, stage: "started" } : holder,
  );
}
