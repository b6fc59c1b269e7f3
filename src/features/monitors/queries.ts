import type { MonitorSource } from "../../admin/inspect/status-parts.js";
import { byDialect, forUpdate, inTexts, nothing, type Sql, skipLocked, sql, tableOf } from "../../db/sql.js";
import { databaseTime, first, only, rows, run, type Work } from "../../db/work.js";
import { type CheckedSpan, type CheckGap, deadlineOf, gapsBetween, type MonitorEvent } from "./policy.js";
import type { Monitor } from "./view.js";

/** For logs, and again for all other events, so that a talkative run does not push out the earlier ones. */
const EVENTS_KEPT = 100;

export type MonitorKey = { name: string } | { uuid: string };

type MonitorRow = Omit<Monitor, "policy" | "state" | "origin" | "gaps"> & {
  policy: string;
  state: string;
  origin: string | null;
};

const due = sql`deadline_at <= jobwarden.now()`;

export const anyMonitorDue = sql`exists (select 1 from jobwarden.monitors where ${due})`;

function* select(condition: Sql, ending: Sql = nothing): Work<Monitor[]> {
  const found = yield* rows<MonitorRow>(sql`
    select name, uuid, source, policy, state, origin, declared_at, retired_at from jobwarden.monitors
    where ${condition} ${ending}`);
  return found.map(({ policy, state, origin, ...row }) => ({
    ...row,
    policy: JSON.parse(policy) as Monitor["policy"],
    state: JSON.parse(state) as Monitor["state"],
    origin: JSON.parse(origin ?? "null") as Monitor["origin"],
  }));
}

function* withGaps(monitors: Monitor[]): Work<Monitor[]> {
  if (monitors.length === 0) return monitors;
  const gaps = yield* readCheckGaps();
  return monitors.map((monitor) => ({ ...monitor, gaps }));
}

/** By name, without the retired ones. */
export function* listMonitors(): Work<Monitor[]> {
  return yield* withGaps(yield* select(sql`retired_at is null`, sql`order by name`));
}

/** Retired ones too. */
export function* readMonitorsNamed(names: readonly string[]): Work<Monitor[]> {
  return yield* withGaps(yield* select(sql`name ${inTexts(names)}`));
}

export function listConfigMonitors(): Work<Monitor[]> {
  return select(sql`retired_at is null and source = 'config'`);
}

/** A retired one too. */
export function* lockMonitor(key: MonitorKey): Work<Monitor | undefined> {
  return (yield* select("name" in key ? sql`name = ${key.name}` : sql`uuid = ${key.uuid}`, forUpdate))[0];
}

/** One that a ping holds is left for the next check. */
export function lockDueMonitors(limit: number): Work<Monitor[]> {
  return select(due, sql`order by deadline_at limit ${limit} ${skipLocked}`);
}

/** Comes before any row's lock in a transaction that may add a monitor or move a uuid: a missing row cannot be locked. */
export function* lockMonitorList(): Work<void> {
  yield* run(
    byDialect({ postgres: sql`select pg_advisory_xact_lock(hashtext('jobwarden monitors'))`, sqlite: sql`select 1` }),
  );
}

export function* saveMonitor(monitor: Monitor, events: readonly MonitorEvent[] = []): Work<void> {
  const { name, uuid, source, policy, state, origin, declaredAt, retiredAt } = monitor;
  const deadlineAt = state.news ? 0 : deadlineOf(state, policy);
  yield* run(sql`
    insert into jobwarden.monitors (name, uuid, source, policy, state, origin, declared_at, retired_at, deadline_at)
    values (${name}, ${uuid}, ${source}, ${JSON.stringify(policy)}, ${JSON.stringify(state)},
      ${origin && JSON.stringify(origin)}, ${declaredAt}, ${retiredAt}, ${deadlineAt})
    on conflict (name) do update set uuid = excluded.uuid, source = excluded.source, policy = excluded.policy,
      state = excluded.state, origin = excluded.origin, declared_at = excluded.declared_at,
      retired_at = excluded.retired_at, deadline_at = excluded.deadline_at`);
  if (events.length > 0) yield* addEvents(name, events);
}

function* addEvents(name: string, events: readonly MonitorEvent[]): Work<void> {
  const table = tableOf(events, {
    kind: ["text", (event) => event.kind],
    at: ["bigint", (event) => event.at],
    started_at: ["bigint", (event) => event.startedAt],
    exit_status: ["bigint", (event) => event.exitStatus],
    rid: ["text", (event) => event.rid],
    step: ["text", (event) => event.step],
    error: ["text", (event) => event.error],
    body: ["text", (event) => event.body],
  });
  yield* run(sql`
    insert into jobwarden.monitor_events (monitor, kind, at, started_at, exit_status, rid, step, error, body)
    select ${name}, e.* from ${table} e`);
  yield* run(sql`
    delete from jobwarden.monitor_events where id in (
      select id from (
        select id, row_number() over (partition by kind = 'log' order by id desc) as place
        from jobwarden.monitor_events where monitor = ${name}
      ) ranked where place > ${EVENTS_KEPT})`);
}

/** Newest first. */
export function readEvents(name: string): Work<MonitorEvent[]> {
  return rows(sql`
    select kind, at, started_at, rid, exit_status, step, error, body from jobwarden.monitor_events
    where monitor = ${name} order by id desc`);
}

export function* deleteMonitor(name: string): Work<void> {
  yield* run(sql`delete from jobwarden.monitors where name = ${name}`);
  yield* run(sql`delete from jobwarden.monitor_events where monitor = ${name}`);
}

export function* countMonitors(source: MonitorSource): Work<number> {
  return (yield* only<{ total: number }>(
    sql`select count(*) as total from jobwarden.monitors where source = ${source}`,
  )).total;
}

const SPANS_KEPT = 20;

/** Never holds without monitors, so that only those who have some pay for the record. */
export function checkUnrecordedFor(ms: number): Sql {
  return sql`(exists (select 1 from jobwarden.monitors where retired_at is null) and not exists (
    select 1 from jobwarden.monitor_checks where abs(jobwarden.now() - checked_at) < ${Math.floor(ms)}))`;
}

/** Carries on the span that is under way, if it was last noted `everyMs` ago. Only `recordCheck` begins one. */
export function spanExtension(everyMs: number, silentAfterMs: number): Sql {
  return sql`
    update jobwarden.monitor_checks set checked_at = jobwarden.now(), lapses_at = jobwarden.now() + ${silentAfterMs}
    where since = (
      select since from jobwarden.monitor_checks
      where checked_at <= jobwarden.now() - ${Math.floor(everyMs)} and lapses_at >= jobwarden.now()
        and exists (select 1 from jobwarden.monitors where retired_at is null)
      order by since desc limit 1 ${skipLocked})`;
}

/** Call `lockMonitorList` first. */
export function* recordCheck(now: number, silentAfterMs: number): Work<void> {
  const lapsesAt = now + silentAfterMs;
  const extended = yield* first(sql`
    update jobwarden.monitor_checks set checked_at = ${now}, lapses_at = ${lapsesAt}
    where since <= ${now} and lapses_at >= ${now} returning since`);
  if (extended) return;
  yield* run(
    sql`insert into jobwarden.monitor_checks (since, checked_at, lapses_at) values (${now}, ${now}, ${lapsesAt})`,
  );
  yield* run(sql`
    delete from jobwarden.monitor_checks where since not in (
      select since from jobwarden.monitor_checks where since <= ${now} order by since desc limit ${SPANS_KEPT})`);
}

export function* readCheckGaps(): Work<CheckGap[]> {
  const spans = yield* rows<CheckedSpan>(sql`select * from jobwarden.monitor_checks order by since`);
  return gapsBetween(spans, yield* databaseTime());
}
