import { keySubject } from "../../admin/actions/key-switches.js";
import { groupBy } from "../../base/collections.js";
import { byDialect, inTexts, join, type Sql, sql } from "../../db/sql.js";
import { rows, run, type Work } from "../../db/work.js";
import type { JobKey } from "../../engine/claim/keys/queries.js";
import type { Refs } from "../../engine/job/new-job.js";
import { ERASED } from "../../engine/job/refs.js";
import { deleteSome } from "../../engine/recover/prune.js";
import { withoutValues } from "./policy.js";

/** The tables that hold keys of `perKey`, other than those of jobs. */
const tables = [
  sql`jobwarden.key_turns`,
  sql`jobwarden.key_rates`,
  sql`jobwarden.key_stalls`,
  sql`jobwarden.key_holds`,
  sql`jobwarden.past_key_holds`,
];

const rowKey = byDialect({ postgres: sql`ctid`, sqlite: sql`rowid` });

/** Forgets those of the keys that no job has any more. One that other customers' jobs share keeps its turn and its pause. */
export function* eraseKeys(keys: readonly JobKey[], refs: Refs): Work<void> {
  for (const [name, own] of groupBy(keys, (each) => each.name)) {
    const asked = [...new Set(own.map(({ key }) => key))];
    const among = (table: Sql) =>
      sql`select group_key as key from ${table} where name = ${name} and group_key ${inTexts(asked)}`;
    const used = yield* rows<{ key: string }>(
      sql`${among(sql`jobwarden.jobs`)} union ${among(sql`jobwarden.finished`)}`,
    );
    const kept = new Set(used.map(({ key }) => key));
    const gone = asked.filter((key) => !kept.has(key));
    if (gone.length === 0) continue;
    // A job that has been enqueued since must keep its turn, so the statement itself looks for one.
    const where = sql`t.name = ${name} and t.key ${inTexts(gone)}
      and (select 1 from jobwarden.jobs j where j.name = t.name and j.group_key = t.key limit 1) is null`;
    for (const table of tables) yield* deleteSome({ table, key: rowKey, where }, Number.MAX_SAFE_INTEGER);
    yield* eraseSwitches(name, gone, refs);
  }
}

function* eraseSwitches(name: string, keys: readonly string[], refs: Refs): Work<void> {
  const subjects = new Map(keys.map((key) => [keySubject({ name, key }), key]));
  const entries = yield* rows<{ id: string; subject: string; reason: string | null }>(
    sql`select cast(id as text) as id, subject, reason from jobwarden.audit where subject ${inTexts([...subjects.keys()])}`,
  );
  for (const { id, subject, reason } of entries) {
    const key = subjects.get(subject);
    const left = reason && withoutValues(withoutValues(reason, refs), key ? { key } : {});
    yield* run(sql`
      update jobwarden.audit set subject = ${keySubject({ name, key: ERASED })}, reason = ${left} where id = cast(${id} as bigint)`);
  }
}

/**
 * A key outlives its jobs in holds and in the audit log. With no job to say whose it is, it goes if it is a ref's value. That
 * is too little proof to lift a person's pause, so the result warns of those.
 */
export function* eraseKeysOfPruned(refs: Refs): Work<string[]> {
  const values = Object.values(refs);
  const named = tables.map((table) => sql`select name from ${table} where key ${inTexts(values)}`);
  const found = yield* rows<{ name: string }>(sql`select distinct name from (${join(named, " union all ")}) n`);
  const switched = yield* rows<{ subject: string }>(
    sql`select distinct subject from jobwarden.audit where action in ('pause', 'resume', 'release') and subject like 'job %, key %'`,
  );
  const names = [
    ...found.map(({ name }) => name),
    ...switched.flatMap(({ subject }) => /^job (.+?), key /s.exec(subject)?.[1] ?? []),
  ];
  const paused = yield* rows<JobKey>(sql`
    select name, key from jobwarden.key_holds where key ${inTexts(values)} and source = 'pause' and held_until > jobwarden.now()`);
  const keys = [...new Set(names)].flatMap((name) => values.map((key) => ({ name, key })));
  yield* eraseKeys(
    keys.filter(({ name, key }) => !paused.some((each) => each.name === name && each.key === key)),
    refs,
  );
  return paused.map(
    ({ name }) =>
      `A paused key of "${name}" reads like one of these refs, and stays. If it is theirs, resume it and erase again.`,
  );
}
