import type { MonitorSource } from "../../admin/inspect/status-parts.js";
import { Columns } from "../../db/columns.js";
import { byDialect, forUpdate, inTexts, type Sql, skipLocked, sql } from "../../db/sql.js";
import { databaseTime, first, only, rows, run, type Work } from "../../db/work.js";
import type { MonitorOrigin, MonitorPolicy } from "./options.js";
import {
  type CheckedSpan,
  type CheckGap,
  deadlineOf,
  gapsBetween,
  type MonitorEvent,
  type MonitorState,
} from "./policy.js";

/** For logs, and again for all other events, so that a talkative run does not push out the earlier ones. */
const EVENTS_KEPT = 100;

const SPANS_KEPT = 20;

export type MonitorKey = { name: string } | { uuid: string };

export interface Monitor {
  name: string;
  uuid: string;
  source: MonitorSource;
  policy: MonitorPolicy;
  state: MonitorState;
  /** Set for one from a config, like `origin`: when a process last started with it. */
  declaredAt: number | null;
  origin: MonitorOrigin | null;
  /** One that has left its config keeps its row, so that a rollback brings back its uuid and its history. */
  retiredAt: number | null;
  /** Read only where a trouble is told. */
  gaps?: readonly CheckGap[];
}

const monitorColumns = new Columns<Omit<Monitor, "gaps"> & { deadlineAt: number | null }>({
  name: "text",
  uuid: "text",
  source: "text",
  policy: "json",
  state: "json",
  origin: "json",
  declaredAt: "bigint",
  retiredAt: "bigint",
  deadlineAt: "bigint",
});

const eventColumns = new Columns<MonitorEvent>({
  kind: "text",
  at: "bigint",
  startedAt: "bigint",
  rid: "text",
  exitStatus: "bigint",
  step: "text",
  error: "text",
  body: "text",
});

const due = sql`deadline_at <= jobwarden.now()`;

export const anyMonitorDue = sql`exists (select 1 from jobwarden.monitors where ${due})`;

function select(rest: Sql): Work<Monitor[]> {
  return monitorColumns.read(sql`select ${monitorColumns.selected} from jobwarden.monitors where ${rest}`);
}

function* selectWithGaps(rest: Sql): Work<Monitor[]> {
  const monitors = yield* select(rest);
  if (monitors.length === 0) return monitors;
  const spans = yield* rows<CheckedSpan>(sql`select * from jobwarden.monitor_checks order by since`);
  const gaps = gapsBetween(spans, yield* databaseTime());
  return monitors.map((monitor) => ({ ...monitor, gaps }));
}

/** By name, without the retired ones. */
export function listMonitors(): Work<Monitor[]> {
  return selectWithGaps(sql`retired_at is null order by name`);
}

/** Retired ones too. */
export function readMonitorsNamed(names: readonly string[]): Work<Monitor[]> {
  return selectWithGaps(sql`name ${inTexts(names)}`);
}

export function listConfigMonitors(): Work<Monitor[]> {
  return select(sql`retired_at is null and source = 'config'`);
}

/** A retired one too. */
export function* lockMonitor(key: MonitorKey): Work<Monitor | undefined> {
  const matches = "name" in key ? sql`name = ${key.name}` : sql`uuid = ${key.uuid}`;
  return (yield* select(sql`${matches} ${forUpdate}`))[0];
}

/** One that a ping holds is left for the next check. */
export function lockDueMonitors(limit: number): Work<Monitor[]> {
  return select(sql`${due} order by deadline_at limit ${limit} ${skipLocked}`);
}

/** Comes before any row's lock in a transaction that may add a monitor or move a uuid: a missing row cannot be locked. */
export function* lockMonitorList(): Work<void> {
  yield* run(
    byDialect({ postgres: sql`select pg_advisory_xact_lock(hashtext('jobwarden monitors'))`, sqlite: sql`select 1` }),
  );
}

export function* saveMonitor(monitor: Monitor, events: readonly MonitorEvent[] = []): Work<void> {
  const { name, policy, state } = monitor;
  const table = monitorColumns.table([{ ...monitor, deadlineAt: state.news ? 0 : deadlineOf(state, policy) }]);
  yield* run(sql`
    insert into jobwarden.monitors (${monitorColumns.names}) select * from ${table} n where true
    on conflict (name) do update set ${monitorColumns.copiedFrom("excluded")}`);
  if (events.length === 0) return;
  yield* run(sql`
    insert into jobwarden.monitor_events (monitor, ${eventColumns.names})
    select ${name}, e.* from ${eventColumns.table(events)} e`);
  yield* run(sql`
    delete from jobwarden.monitor_events where id in (
      select id from (
        select id, row_number() over (partition by kind = 'log' order by id desc) as place
        from jobwarden.monitor_events where monitor = ${name}
      ) ranked where place > ${EVENTS_KEPT})`);
}

/** Newest first. */
export function readEvents(name: string): Work<MonitorEvent[]> {
  return eventColumns.read(sql`
    select ${eventColumns.selected} from jobwarden.monitor_events where monitor = ${name} order by id desc`);
}

export function* deleteMonitor(name: string): Work<void> {
  yield* run(sql`delete from jobwarden.monitors where name = ${name}`);
  yield* run(sql`delete from jobwarden.monitor_events where monitor = ${name}`);
}

export function* countCreatedByPings(): Work<number> {
  return (yield* only<{ total: number }>(sql`select count(*) as total from jobwarden.monitors where source = 'ping'`))
    .total;
}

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
