import { DAY } from "../../../base/duration.js";
import { byDialect, inIds, notify, type Sql, sql, tableOf } from "../../../db/sql.js";
import { rows, run, type Work } from "../../../db/work.js";
import { parked } from "./parking.js";

/** A key of a job type's `perKey`. */
export interface JobKey {
  name: string;
  key: string;
}

export interface NewTurn extends JobKey {
  rank: number;
  at: number;
  waitsFor?: string | null;
}

/** For a row `c` of `finished`, in the words of the index `finished_dead_by_key`: a dead letter that nobody has released. */
export const mayHoldKey = sql`c.state = 'dead' and c.released = 0`;

export function* addTurns(turns: readonly NewTurn[]): Work<void> {
  if (turns.length === 0) return;
  const table = tableOf(turns, {
    name: ["text", (turn) => turn.name],
    key: ["text", (turn) => turn.key],
    rank: ["bigint", (turn) => turn.rank],
    at: ["bigint", (turn) => turn.at],
    waits_for: ["text", (turn) => turn.waitsFor ?? null],
  });
  yield* run(sql`insert into jobwarden.key_turns (name, key, rank, at, waits_for) select * from ${table} t`);
}

/**
 * Has claims look at these keys again, because what they waited for may be over. `priority` is one that their jobs are likely
 * to have: a job that is enqueued just now has a turn that this transaction cannot see yet.
 */
export function* wakeKeys(keys: readonly (JobKey & { priority: number })[]): Work<void> {
  if (keys.length === 0) return;
  const table = tableOf(keys, {
    name: ["text", (each) => each.name],
    key: ["text", (each) => each.key],
    rank: ["bigint", (each) => parked(each.priority)],
  });
  const elsewhere = sql`t.name = k.name and t.key = k.key and t.rank <> k.rank`;
  const otherLanes = byDialect({
    postgres: sql`lateral (select t.rank from jobwarden.key_turns t where ${elsewhere} offset 0) t`,
    sqlite: sql`jobwarden.key_turns t indexed by jobwarden.key_turns_by_key where ${elsewhere}`,
  });
  const added = yield* rows<{ lane: string }>(sql`
    insert into jobwarden.key_turns (name, key, rank, at)
    select name, key, rank, jobwarden.now() from (
      select name, key, rank from ${table} k union select k.name, k.key, t.rank from ${table} k cross join ${otherLanes}) lanes
    returning at || ' ' || rank || ' ' || name as lane`);
  for (const lane of new Set(added.map((turn) => turn.lane))) yield* run(sql`select ${notify(sql`${`due ${lane}`}`)}`);
}

/** For jobs in this table that have ended or are about to change, and may have held the later jobs of their keys. */
export function* wakeKeysOf(ids: readonly string[], table: Sql = sql`jobwarden.finished`): Work<void> {
  if (ids.length === 0) return;
  yield* wakeKeys(
    yield* rows(sql`
      select distinct name, group_key as key, priority from ${table} where id ${inIds(ids)} and group_key is not null`),
  );
}

/** Brings forward the turns of a job type, or of all, that lie further ahead than `inMs`. */
export function* wakeAllKeys(name: string | null, inMs: number): Work<void> {
  yield* run(sql`
    insert into jobwarden.key_turns (name, key, rank, at)
    select name, key, rank, jobwarden.now() + ${inMs} from jobwarden.key_turns
    where ${name === null ? sql`true` : sql`name = ${name}`} and at > jobwarden.now() + ${inMs}`);
}

/** Brings forward the turns that wait for a call to fill. A key that is due already gets no further one, as under a pause. */
export function* wakeFillingKeys(names: readonly string[]): Work<void> {
  for (const name of names) {
    yield* run(sql`
      insert into jobwarden.key_turns (name, key, rank, at)
      select name, key, rank, jobwarden.now() from jobwarden.key_turns where name = ${name} group by name, key, rank
      having min(at) > jobwarden.now() and count(*) filter (where waits_for = 'group') > 0`);
  }
}

/** For a row `t` of `key_turns`: no worker has come for it, and its key has no job left. */
export const isForgottenTurn = sql`t.at < jobwarden.now() - ${DAY}
  and (select 1 from jobwarden.jobs j where j.name = t.name and j.group_key = t.key limit 1) is null`;
