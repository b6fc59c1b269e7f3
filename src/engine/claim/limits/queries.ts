import { DAY } from "../../../base/duration.js";
import type { Bucket } from "../../../base/token-bucket.js";
import { notifyLook } from "../../../db/notifications.js";
import { byDialect, forUpdate, type Sql, sql } from "../../../db/sql.js";
import { only, rows, run, type Work } from "../../../db/work.js";
import { type Definition, readDefinitionsOf } from "../../job/definitions.js";
import type { JobPolicy } from "../../job/job-policy.js";
import { defaultQueuePolicy, type QueuePolicy } from "../../job/queue-policy.js";
import { leaseHolds } from "../../recover/workers.js";
import type { HeldSpan } from "./holds.js";
import { pacingKey } from "./limiters.js";
import {
  type Limit,
  type LimitRules,
  type LimitSource,
  type Scope,
  type ServiceLimit,
  type ServiceScope,
  typesOfService,
} from "./limits.js";

const SETTINGS_NAME = "limits";

type GlobalLimits = Pick<LimitRules, "globalConcurrency">;

/** Changes with the limits, and with the set of live publishers, which decides whose settings win. */
export const rulesStamp = sql`(
  select (select revision from jobwarden.limits_revision) || ' ' || count(*) || ' ' || coalesce(sum(w.started_at), 0)
  from jobwarden.workers w where ${leaseHolds})`;

/** A config with no queue and no cap, such as a lone watchdog's, has nothing to say about the global cap. */
export function limitDefinitions({ globalConcurrency, queues }: Omit<LimitRules, "jobs" | "limits">): Definition[] {
  if (globalConcurrency === null && queues.size === 0) return [];
  const global: GlobalLimits = { globalConcurrency };
  return [
    { kind: "settings", name: SETTINGS_NAME, runs: false, yields: globalConcurrency === null, body: global },
    ...[...queues].map(
      ([name, body]): Definition => ({ kind: "queue", name, runs: false, yields: body === defaultQueuePolicy, body }),
    ),
  ];
}

export function* readLimitRules(): Work<LimitRules & { revision: number }> {
  // Read first, so that a change which commits in between leaves an old revision here, and a claim finds that out.
  const { revision } = yield* only<{ revision: number }>(sql`select revision from jobwarden.limits_revision`);
  const published = yield* readDefinitionsOf(["settings", "queue", "job"]);
  const jobs = published<JobPolicy>("job");
  const limits = (yield* selectLimits<Limit | ServiceLimit>(sql`true`)).flatMap((limit): Limit[] =>
    limit.kind === "service"
      ? typesOfService(limit.name, jobs).map((name) => ({ ...limit, kind: "job", name }))
      : [limit],
  );
  return {
    revision,
    globalConcurrency: published<GlobalLimits>("settings").get(SETTINGS_NAME)?.globalConcurrency ?? null,
    queues: published<QueuePolicy>("queue"),
    jobs,
    limits,
  };
}

/** Lapsed ones too. */
export function readLimits(): Work<Limit[]> {
  return selectLimits(sql`kind <> 'service'`);
}

export function readServiceLimits(): Work<ServiceLimit[]> {
  return selectLimits(sql`kind = 'service'`);
}

function selectLimits<Row>(where: Sql): Work<Row[]> {
  return rows(sql`
    select kind, name, source, cap, every_ms, since, lapses_at as "until", actor, reason, state
    from jobwarden.runtime_limits where ${where} order by kind, name, source`);
}

/**
 * Once this commits, no claim that begins later goes by the old limit. With `everyMs`, the first start waits that long,
 * or until `firstStartAt`, which must not be later.
 */
export function* setLimit(limit: Limit | ServiceLimit, firstStartAt?: number): Work<void> {
  const { kind, name, source, cap, everyMs, since, until, actor, reason, state } = limit;
  yield* raiseRevision();
  yield* run(sql`
    insert into jobwarden.runtime_limits (kind, name, source, cap, every_ms, since, lapses_at, actor, reason, state)
    values (${kind}, ${name}, ${source}, ${cap}, ${everyMs}, ${since}, ${until}, ${actor}, ${reason}, ${state})
    on conflict (kind, name, source) do update set cap = excluded.cap, every_ms = excluded.every_ms,
      since = excluded.since, lapses_at = excluded.lapses_at, actor = excluded.actor, reason = excluded.reason,
      state = excluded.state`);
  if (everyMs === null) return;
  const emptyAt = firstStartAt === undefined ? sql`jobwarden.now()` : sql`${firstStartAt - everyMs}`;
  yield* run(sql`
    insert into jobwarden.gates (key, empty_at) values (${pacingKey(limit)}, ${emptyAt})
    on conflict (key) do update set empty_at = excluded.empty_at`);
}

/** False if there was none. */
export function* clearLimit({ kind, name }: Scope | ServiceScope, source: LimitSource): Work<boolean> {
  yield* raiseRevision();
  const cleared = yield* rows(
    sql`delete from jobwarden.runtime_limits where kind = ${kind} and name = ${name} and source = ${source} returning 1`,
  );
  return cleared.length > 0;
}

/** Makes other changes of limits wait, so that what is read next is still true when it is replaced. */
export function lockLimits(): Work<void> {
  return run(sql`select revision from jobwarden.limits_revision ${forUpdate}`);
}

/** Its row lock also puts changes of limits in order. */
function* raiseRevision(): Work<void> {
  yield* run(sql`update jobwarden.limits_revision set revision = revision + 1`);
  yield* notifyLook();
}

const KEEP_MS = 90 * DAY;

/**
 * From now until `endHold` or `until`, waiting does not count toward the retry deadlines of the scope's jobs. No job's
 * row is touched: the time is given back when its next attempt ends. It replaces a hold of this source that is in force.
 */
export function* beginHold(scope: Scope | ServiceScope, source: LimitSource, until: number | null = null): Work<void> {
  yield* endHold(scope, source);
  yield* run(sql`delete from jobwarden.holds where ends_at < jobwarden.now() - ${KEEP_MS}`);
  yield* run(sql`
    insert into jobwarden.holds (kind, name, source, since, ends_at)
    values (${scope.kind}, ${scope.name}, ${source}, jobwarden.now(), ${until})`);
}

export function* endHold({ kind, name }: Scope | ServiceScope, source: LimitSource): Work<void> {
  yield* run(sql`
    update jobwarden.holds set ends_at = jobwarden.now()
    where kind = ${kind} and name = ${name} and source = ${source} and (ends_at is null or ends_at > jobwarden.now())`);
}

/** The holds that were in force at or after this time. */
export function readHolds(from: number): Work<HeldSpan[]> {
  return rows(sql`
    select kind, name, since, ends_at as "until" from jobwarden.holds where ends_at is null or ends_at > ${from}`);
}

const greatest = byDialect({ postgres: sql`greatest`, sqlite: sql`max` });

/**
 * Takes tokens, also ahead of time, so that callers go in the order in which they asked and none asks twice.
 * Returns how long it is until the last of them is there; zero or less if it is already.
 */
export function* reserveTokens(key: string, { everyMs, capacity }: Bucket, count: number): Work<number> {
  const costMs = sql`cast(${count * everyMs} as double precision)`;
  const fullAt = sql`(jobwarden.now() - cast(${capacity * everyMs} as double precision))`;
  // What is owed is a number of tokens, so a faster rate pays it off sooner.
  const atNewRate = sql`(jobwarden.now() + (g.empty_at - jobwarden.now()) * excluded.every_ms / g.every_ms)`;
  const { waitMs } = yield* only<{ waitMs: number }>(sql`
    insert into jobwarden.gates as g (key, empty_at, every_ms) values (${key}, ${fullAt} + ${costMs}, ${everyMs})
    on conflict (key) do update set every_ms = excluded.every_ms,
      empty_at = ${greatest}(${atNewRate} + ${costMs}, excluded.empty_at)
    returning empty_at - jobwarden.now() as wait_ms`);
  return waitMs;
}

/** For a caller that gave up its wait. */
export function* returnTokens(key: string, count: number): Work<void> {
  yield* run(sql`update jobwarden.gates set empty_at = empty_at - every_ms * ${count} where key = ${key}`);
}
