import { byDialect, type Dialect, inIds, skipLocked, sql, tableOf } from "../../db/sql.js";
import { rows, run, type Work } from "../../db/work.js";
import type { KeyHolder } from "./unique-keys.js";

export interface NamedKey {
  name: string;
  key: string;
}

function keyTable(keys: readonly NamedKey[]) {
  return tableOf(keys, { name: ["text", (each) => each.name], key: ["text", (each) => each.key] });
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
  const unfinished = sql`
    select j.id, j.name, j.key, case when j.started_at is null then 'unstarted' else 'started' end as stage`;
  const kept = sql`select f.id, f.name, f.key, 'kept' as stage`;
  const stillKept = sql`f.keep_key_ms is not null and f.state = 'succeeded' and f.ended_at + f.keep_key_ms > jobwarden.now()`;
  // One statement, so a job that finishes meanwhile is seen in exactly one table. On PostgreSQL the lateral join
  // keeps the plan at one index probe for each key, whatever the statistics say.
  const holders = byDialect({
    postgres: sql`
      select h.* from ${keyTable(keys)} k cross join lateral (
        ${unfinished} from jobwarden.jobs j where j.name = k.name and j.key = k.key union all
        ${kept} from jobwarden.finished f where f.name = k.name and f.key = k.key and ${stillKept} offset 0) h`,
    sqlite: sql`
      ${unfinished} from ${keyTable(keys)} k cross join jobwarden.jobs j on j.name = k.name and j.key = k.key union all
      ${kept} from ${keyTable(keys)} k cross join jobwarden.finished f indexed by jobwarden.finished_keys
        on f.name = k.name and f.key = k.key where ${stillKept}`,
  });
  return yield* rows(sql`select cast(h.id as text) as id, name, key, stage from (${holders}) h order by h.id`);
}

/** Of these jobs, locks those that have still never started. One that a worker is just claiming is left out. */
export function* lockUnstarted(ids: readonly string[]): Work<Set<string>> {
  if (ids.length === 0) return new Set();
  const locked = yield* rows<{ id: string }>(
    sql`select cast(j.id as text) as id from jobwarden.jobs j where j.id ${inIds(ids)} and started_at is null ${skipLocked}`,
  );
  return new Set(locked.map((job) => job.id));
}
