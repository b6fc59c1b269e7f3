import { ruleNames } from "../../alerts/message.js";
import type { MetricFacts, ScheduleFacts } from "./facts.js";
import { counter, epochSeconds, type Family, gauge, type Series } from "./family.js";
import { countedJobFamilies, limitFamilies, presentJobFamilies } from "./job-families.js";

const monitorStates = ["new", "up", "late", "down", "paused", "unknown"] as const;

/** Without facts there is only `up`: a zero anywhere else would pass for good news. */
export function metricFamilies(facts: MetricFacts | null): Family[] {
  const up = gauge("up", "1 if the database answered this scrape.", Number(facts !== null));
  if (!facts) return [up];
  const parts = [watchFamilies, presentJobFamilies, countedJobFamilies, limitFamilies, clockFamilies, databaseFamilies];
  return [up, ...parts.flatMap((part) => part(facts))].filter(({ values }) => values.length > 0);
}

function watchFamilies({ status, incidents, undeliveredAlerts }: MetricFacts): Family[] {
  const live = status.workers.filter((worker) => worker.live);
  return [
    gauge("healthy", "1 if nothing needs attention, as the status command judges it.", Number(status.healthy)),
    gauge("last_check_timestamp_seconds", "When a watchdog last made its check.", epochSeconds(status.lastCheckAt)),
    gauge(
      "incidents_open",
      "Open incidents.",
      ruleNames.map((rule) => [{ rule }, incidents.find((each) => each.rule === rule)?.open ?? 0]),
    ),
    gauge("alerts_undelivered", "Alerts that wait on a channel that fails or is overdue.", undeliveredAlerts),
    gauge(
      "workers",
      "Processes whose lease holds.",
      ["worker", "watchdog"].map((role) => [{ role }, live.filter((worker) => worker.role === role).length]),
    ),
    gauge(
      "worker_slots",
      "How many jobs the live workers can run at once.",
      live.reduce((sum, worker) => sum + worker.concurrency, 0),
    ),
  ];
}

/** Only what a config names has series of its own. Pings and calls can add any number of the rest. */
function clockFamilies({ status, schedules }: MetricFacts): Family[] {
  const each = (read: (schedule: ScheduleFacts) => number | null) =>
    schedules.map((schedule): Series => [{ schedule: schedule.name }, read(schedule)]);
  const monitors = status.monitors.filter(({ source }) => source === "config");
  return [
    gauge(
      "schedule_last_success_timestamp_seconds",
      "When a run of the schedule last succeeded; 0 if none has.",
      each(({ lastSuccessAt }) => epochSeconds(lastSuccessAt)),
    ),
    gauge(
      "schedule_next_run_timestamp_seconds",
      "When the schedule is next due. A paused one has no series.",
      each(({ nextAt }) => (nextAt === null ? null : epochSeconds(nextAt))),
    ),
    counter(
      "schedule_missed_total",
      "Runs that did not start or finish in time.",
      each(({ missed }) => missed),
    ),
    gauge(
      "schedules_overdue",
      "Schedules with a run past its grace that nothing has dealt with.",
      status.schedules.overdue,
    ),
    gauge(
      "monitor_last_success_timestamp_seconds",
      "When the monitor last heard of a success; 0 if it never has.",
      monitors.map(({ name, lastSuccessAt }) => [{ monitor: name }, epochSeconds(lastSuccessAt)]),
    ),
    gauge(
      "monitor_down",
      "1 while the monitor's last run has failed or is missing.",
      monitors.map(({ name, state }) => [{ monitor: name }, Number(state === "down")]),
    ),
    gauge(
      "monitors",
      "All monitors, by state.",
      monitorStates.map((state) => [{ state }, status.monitors.filter((monitor) => monitor.state === state).length]),
    ),
  ];
}

function databaseFamilies({ status, database, poolWaitMs }: MetricFacts): Family[] {
  const poolWait = gauge(
    "database_pool_wait_seconds",
    "The longest that a watchdog has lately waited for a connection, or for SQLite's write lock.",
    poolWaitMs === null ? null : poolWaitMs / 1000,
  );
  if (status.database.kind !== "postgres") return [poolWait];
  return [
    poolWait,
    gauge("database_connections", "Connections to the server, from all its clients.", database.connections),
    gauge("database_max_connections", "The connections that ordinary roles may open.", database.maxConnections),
    gauge("database_lock_waiters", "Sessions of this database that wait for a lock.", database.lockWaiters),
    gauge("database_longest_lock_wait_seconds", "The longest of those waits.", database.longestLockWaitMs / 1000),
    gauge("database_slow_queries", "Statements that have been running for over a second.", database.slowQueries),
    gauge("database_longest_query_seconds", "The age of the oldest running statement.", database.longestQueryMs / 1000),
    counter("database_deadlocks_total", "Deadlocks in this database.", database.deadlocks),
    counter("database_transactions_total", "Transactions in this database.", database.transactions),
    counter("database_query_seconds_total", "Time spent on statements in this database.", database.activeMs / 1000),
  ];
}
