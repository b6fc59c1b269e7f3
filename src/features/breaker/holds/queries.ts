import { MINUTE } from "../../../base/duration.js";
import { storedOr } from "../../../db/left-out.js";
import { inIds, inTexts, type Sql, sql } from "../../../db/sql.js";
import { first, rows, run, type Work } from "../../../db/work.js";
import { holdKey, type KeyHoldSource, liftKeyHolds } from "../../../engine/claim/keys/holds.js";
import { unparkedRank } from "../../../engine/claim/keys/parking.js";
import { typesOfService } from "../../../engine/claim/limits/limits.js";
import { beginHold, clearLimit, endHold, readServiceLimits, setLimit } from "../../../engine/claim/limits/queries.js";
import type { JobPolicy } from "../../../engine/job/job-policy.js";
import { restorePriorities } from "../queries.js";
import { type Hold, isHolding, reasonOf, type Subject } from "./policy.js";

/** A service's probe that has given no answer for this long gets company. */
const PROBE_PATIENCE_MS = MINUTE;

export const OWN_SOURCES: readonly KeyHoldSource[] = ["rate-limit", "breaker"];

export const anyServiceHeld = sql`exists (select 1 from jobwarden.runtime_limits where kind = 'service')`;

/** The times of a hold are in columns, or counted from one, so that they are moved when the clock is set back. */
type Stored = Omit<Hold, "since" | "until" | "alarmAt">;
type StoredOfService = Stored & { untilMs: number; alarmMs: number | null };

/** A state that cannot be read still holds its jobs, and still ends with a success. */
const unreadable: StoredOfService = {
  phase: "rate-limit",
  firstErrorAt: 0,
  errors: 0,
  failedProbes: 0,
  waitMs: 0,
  latest: { jobId: "0", label: "an unknown error", class: "other" },
  classes: [],
  lowered: [],
  untilMs: 0,
  alarmMs: null,
};

export function* readServiceHolds(): Work<Map<string, Hold>> {
  const holds = new Map<string, Hold>();
  for (const { name, since, state } of yield* readServiceLimits()) {
    const { untilMs, alarmMs, ...hold } = yield* storedOr(unreadable, state ?? "", "state", `the hold of "${name}"`);
    holds.set(name, { ...hold, since, until: since + untilMs, alarmAt: alarmMs === null ? null : since + alarmMs });
  }
  return holds;
}

export function* selectKeyHolds(name: string, rest: Sql): Work<Map<string, Hold>> {
  const found = yield* rows<Pick<Hold, "since" | "until" | "alarmAt"> & { key: string; state: string | null }>(sql`
    select key, since, held_until as "until", alarm_at, state from jobwarden.key_holds where name = ${name} and ${rest}`);
  const holds = new Map<string, Hold>();
  for (const { key, state, ...times } of found) {
    const stored = yield* storedOr<Stored>(unreadable, state ?? "", "state", `the hold of a key of "${name}"`);
    holds.set(key, { ...stored, ...times });
  }
  return holds;
}

/** A key has one row at most beside its pause. */
export function readKeyHolds(name: string, keys: readonly string[]): Work<Map<string, Hold>> {
  return selectKeyHolds(name, sql`key ${inTexts(keys)} and source <> 'pause'`);
}

export function* readHold(subject: Subject): Work<Hold | undefined> {
  if (subject.kind === "service") return (yield* readServiceHolds()).get(subject.name);
  return (yield* readKeyHolds(subject.name, [subject.key])).get(subject.key);
}

/** Stores a hold where claims find it. Like every change of a hold, it needs `lockHolds`. */
export function* saveHold(subject: Subject, before: Hold | undefined, hold: Hold): Work<void> {
  const { since, until, alarmAt, ...stored } = hold;
  const reason = reasonOf(hold);
  if (subject.kind === "key") {
    const { name, key } = subject;
    const source = sourceOf(hold);
    if (before && sourceOf(before) !== source) yield* liftKeyHolds(name, [key], [sourceOf(before)]);
    const state = JSON.stringify(stored);
    yield* holdKey({ name, key, source, since, heldUntil: until, probing: isHolding(hold), alarmAt, reason, state });
    return;
  }
  const state: StoredOfService = {
    ...stored,
    untilMs: until - since,
    alarmMs: alarmAt === null ? null : alarmAt - since,
  };
  const everyMs = Math.max(hold.waitMs, PROBE_PATIENCE_MS);
  const limit = { source: "service", cap: null, everyMs, since, until: null, actor: null, reason } as const;
  yield* setLimit({ ...subject, ...limit, state: JSON.stringify(state) }, until);
  if (!before) yield* beginHold(subject, "service");
}

function sourceOf({ phase }: Hold): KeyHoldSource {
  return phase === "rate-limit" ? phase : "breaker";
}

export function* releaseService(name: string, hold: Hold): Work<void> {
  yield* clearLimit({ kind: "service", name }, "service");
  yield* endHold({ kind: "service", name }, "service");
  yield* restorePriorities(hold.lowered);
}

export function* releaseKeys(name: string, holds: ReadonlyMap<string, Hold>): Work<void> {
  yield* liftKeyHolds(name, [...holds.keys()], OWN_SOURCES);
  yield* restorePriorities([...holds.values()].flatMap((hold) => hold.lowered));
}

/** Some of the keys of a job type that this source holds. */
export function readHeldKeys(name: string, source: KeyHoldSource, most: number): Work<Map<string, Hold>> {
  return selectKeyHolds(name, sql`source = ${source} and probing = 1 limit ${most}`);
}

export function typesWithHeldKeys(source: KeyHoldSource): Work<string[]> {
  return typesAmong(sql`jobwarden.key_holds where source = ${source} and probing = 1`);
}

/** The names in these rows, by hopping along their index. */
export function* typesAmong(holds: Sql): Work<string[]> {
  const found = yield* rows<{ name: string }>(sql`
    with recursive names(name) as (
      select min(name) from ${holds}
      union all select (select min(name) from ${holds} and name > names.name) from names where name is not null)
    select name from names where name is not null`);
  return found.map(({ name }) => name);
}

/** The rank of the last lane in which jobs under this hold wait. */
export function* lowestRankUnder(subject: Subject, policies: ReadonlyMap<string, JobPolicy>): Work<number | undefined> {
  const waiting = (name: string) => sql`from jobwarden.jobs where name = ${name} and worker is null order by rank`;
  const lanes =
    subject.kind === "key"
      ? [sql`from jobwarden.key_turns where name = ${subject.name} and key = ${subject.key} order by rank`]
      : typesOfService(subject.name, policies).map(waiting);
  const ranks: number[] = [];
  for (const lane of lanes) {
    const last = yield* first<{ priority: number }>(sql`select ${unparkedRank(sql`rank`)} as priority ${lane} limit 1`);
    if (last) ranks.push(last.priority);
  }
  return ranks.length > 0 ? Math.min(...ranks) : undefined;
}

export function* readHoldsBegun(ids: readonly string[]): Work<Map<string, number>> {
  if (ids.length === 0) return new Map();
  const found = yield* rows<{ id: string; holds: number }>(
    sql`select cast(job_id as text) as id, holds from jobwarden.hold_starters where job_id ${inIds(ids)}`,
  );
  return new Map(found.map(({ id, holds }) => [id, holds]));
}

export function saveHoldsBegun(id: string, holds: number): Work<void> {
  return run(sql`
    insert into jobwarden.hold_starters (job_id, holds) values (cast(${id} as bigint), ${holds})
    on conflict (job_id) do update set holds = excluded.holds`);
}
