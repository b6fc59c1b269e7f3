import { inTexts, type Sql, sql, tableOf } from "../../../db/sql.js";
import { rows, run, type Work } from "../../../db/work.js";
import type { Span } from "../limits/holds.js";
import { unparkedRank } from "./parking.js";
import { type JobKey, wakeKeys } from "./queries.js";

/** Who holds a key: a person, a 429 or its breaker. These names are stored. */
export type KeyHoldSource = "pause" | "rate-limit" | "breaker";

/** A row of `key_holds`. With `heldUntil` in the past and no `probing`, it holds nothing. */
export interface KeyHold extends JobKey {
  source: KeyHoldSource;
  since: number;
  heldUntil: number;
  /** From `heldUntil` on, the key's jobs go one at a time. */
  probing?: boolean;
  /** Since when people should know of it. */
  alarmAt?: number | null;
  actor?: string | null;
  reason?: string | null;
  /** JSON that only its source reads. */
  state?: string | null;
}

const heldToNow = sql`case when probing = 1 or held_until > jobwarden.now() then jobwarden.now() else held_until end`;

/** Begins a hold, or replaces the key's hold of the same source. Waiting under it does not count toward retry deadlines. */
export function* holdKey(hold: KeyHold): Work<void> {
  const { name, key, source, since, heldUntil, probing, alarmAt, actor, reason, state } = hold;
  const own = sql`name = ${name} and key = ${key} and source = ${source}`;
  const [old] = yield* rows<{ since: number; heldUntil: number; endsAt: number }>(
    sql`select since, held_until, ${heldToNow} as ends_at from jobwarden.key_holds where ${own}`,
  );
  if (old && old.since !== since) yield* remember([{ name, key, source, ...old }]);
  yield* run(sql`
    insert into jobwarden.key_holds (name, key, source, since, held_until, probing, alarm_at, actor, reason, state)
    values (${name}, ${key}, ${source}, ${since}, ${heldUntil}, ${Number(probing === true)}, ${alarmAt ?? null},
      ${actor ?? null}, ${reason ?? null}, ${state ?? null})
    on conflict (name, key, source) do update set since = excluded.since, held_until = excluded.held_until,
      probing = excluded.probing, alarm_at = excluded.alarm_at, actor = excluded.actor, reason = excluded.reason,
      state = excluded.state`);
  if (old && heldUntil < old.heldUntil) yield* wake(name, [key]);
}

/** Ends the holds of these keys, from the given sources or from all. Returns the sources of those that were in force. */
export function* liftKeyHolds(
  name: string,
  keys: readonly string[],
  sources: readonly KeyHoldSource[] = ["pause", "rate-limit", "breaker"],
): Work<{ key: string; source: KeyHoldSource }[]> {
  if (keys.length === 0) return [];
  const gone = yield* rows<PastHold & { inForce: number }>(sql`
    delete from jobwarden.key_holds where name = ${name} and key ${inTexts(keys)} and source ${inTexts(sources)}
    returning name, key, source, since, ${heldToNow} as ends_at,
      case when probing = 1 or held_until > jobwarden.now() then 1 else 0 end as in_force`);
  yield* remember(gone);
  const lifted = gone.filter(({ inForce }) => inForce === 1).map(({ key, source }) => ({ key, source }));
  yield* wake(name, [...new Set(lifted.map(({ key }) => key))]);
  return lifted;
}

type PastHold = JobKey & { source: KeyHoldSource; since: number; endsAt: number };

function* remember(holds: readonly PastHold[]): Work<void> {
  const lasted = holds.filter(({ since, endsAt }) => endsAt > since);
  if (lasted.length === 0) return;
  const table = tableOf(lasted, {
    name: ["text", (hold) => hold.name],
    key: ["text", (hold) => hold.key],
    source: ["text", (hold) => hold.source],
    since: ["bigint", (hold) => hold.since],
    ends_at: ["bigint", (hold) => hold.endsAt],
  });
  yield* run(sql`
    insert into jobwarden.past_key_holds (name, key, source, since, ends_at)
    select name, key, source, since, ends_at from ${table} h where true on conflict do nothing`);
}

/** A key with no turn has no job that waits for it. */
function* wake(name: string, keys: readonly string[]): Work<void> {
  if (keys.length === 0) return;
  yield* wakeKeys(
    yield* rows(sql`
      select name, key, ${unparkedRank(sql`max(rank)`)} as priority from jobwarden.key_turns
      where name = ${name} and key ${inTexts(keys)} group by name, key`),
  );
}

/** The times for which these keys of a job type have been held, at or after `from`. */
export function readKeySpans(name: string, keys: readonly string[], from: number): Work<(Span & JobKey)[]> {
  const own: Sql = sql`name = ${name} and key ${inTexts(keys)}`;
  return rows(sql`
    select name, key, since, ${heldToNow} as "until" from jobwarden.key_holds where ${own}
    union all select name, key, since, ends_at from jobwarden.past_key_holds where ${own} and ends_at > ${from}`);
}

/** Carries the holds of a job type's keys over to its new name. One that is there already stays as it is. */
export function* renameKeyHolds(former: string, name: string): Work<void> {
  const columns = sql`key, source, since, held_until, probing, alarm_at, actor, reason, state`;
  yield* run(sql`
    insert into jobwarden.key_holds (name, ${columns})
    select ${name}, ${columns} from jobwarden.key_holds where name = ${former} on conflict do nothing`);
  yield* run(sql`
    insert into jobwarden.past_key_holds (name, key, source, since, ends_at)
    select ${name}, key, source, since, ends_at from jobwarden.past_key_holds where name = ${former} on conflict do nothing`);
  yield* run(sql`delete from jobwarden.key_holds where name = ${former}`);
  yield* run(sql`delete from jobwarden.past_key_holds where name = ${former}`);
}
