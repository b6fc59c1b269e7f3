import type { Settings } from "../client/config.js";
import { monitorProblems } from "../core/explain-monitor.js";
import { listProblems } from "../core/explain-status.js";
import { type Census, type Conditions, jobTypeStatuses, queueStatuses } from "../core/job-type-status.js";
import { isLimited, knownScopes, limitStatus } from "../core/limit-status.js";
import { isoTime, isoTimeOrNull } from "../core/phrases.js";
import type { Status, WorkerStatus } from "../core/status-view.js";
import { uncoveredProblems } from "../core/uncovered-problems.js";
import { ALERT_CHECK_FAILS, checkedLately, watchdogProblems } from "../core/watchdog-silence.js";
import { listIncidents } from "../store/incidents.js";
import { countUnfinished, readNameHistories } from "../store/job-counts.js";
import { finishedNames } from "../store/job-search.js";
import { readRunningVitals } from "../store/job-views.js";
import { listHandlers, readLoad } from "../store/load.js";
import { undeliveredAlerts } from "../store/outbox.js";
import { readSilences } from "../store/silences.js";
import type { Database } from "../store/store.js";
import { lastTurnAt } from "../store/turns.js";
import { databaseTime, type Work } from "../store/work.js";
import { listWorkers, type WorkerRow } from "../store/workers.js";
import type { AttentionReport } from "./api.js";
import { readRules } from "./limit-rules.js";
import { readMonitorViews } from "./monitors.js";
import { readSchedulesStatus } from "./schedule-views.js";
import { alertCheckFails, readWatch } from "./watch.js";

const MAX_OPEN_INCIDENTS = 1000;

export function* readStatus(db: Database, settings: Settings): Work<Status> {
  return (yield* readAttention(db, settings)).status;
}

export function* readAttention(db: Database, settings: Settings): Work<AttentionReport> {
  const census = yield* takeCensus(settings);
  const { rules, unfinished, load, now } = census;
  const jobTypes = jobTypeStatuses(census);
  const openIncidents = yield* listIncidents({ open: true, limit: MAX_OPEN_INCIDENTS });
  const present = (yield* listWorkers()).filter((worker) => worker.state === "live");
  const workers = present.map((worker) => workerStatus(worker, census));
  const channels = yield* undeliveredAlerts();
  const monitors = yield* readMonitorViews();
  const { schedules, problems: overdue } = yield* readSchedulesStatus(now);
  // A watchdog that has only just started has not made its first check.
  const expectsWatchdog =
    (monitors.length > 0 || schedules.total > schedules.paused) && !workers.some((worker) => worker.live);
  const watch = yield* readWatch(settings);
  const ofAlerts = (yield* alertCheckFails(settings)) ? [ALERT_CHECK_FAILS] : [];
  const withTheRest = (ofJobs: string[]) => [
    ...watchdogProblems(watch, expectsWatchdog),
    ...ofAlerts,
    ...ofJobs,
    ...overdue,
    ...monitorProblems(monitors, openIncidents),
  ];
  const standing = { workers, jobTypes, openIncidents };
  const problems = withTheRest(listProblems(census, standing, channels));
  const status = {
    healthy: problems.length === 0,
    problems,
    at: isoTime(now),
    database: { kind: db.dialect, location: db.location },
    workers,
    queues: queueStatuses(census),
    jobTypes,
    limits: knownScopes(rules, unfinished, now)
      .map((scope) => limitStatus(rules, scope, load, now))
      .filter(isLimited),
    monitors,
    schedules,
    openIncidents,
    silences: yield* readSilences(),
    lastCheckAt: isoTimeOrNull(yield* lastTurnAt("watchdog")),
  };
  return {
    status,
    watched: checkedLately(watch),
    problems: withTheRest(uncoveredProblems(census, standing, channels)),
  };
}

export function* takeCensus(settings: Settings): Work<Census> {
  // Leases are judged before the counts, which can take long enough for one to seem expired in this snapshot.
  const conditions = yield* readConditions(settings);
  const running = yield* readRunningVitals();
  const unfinished = yield* countUnfinished();
  const defined = conditions.rules.jobs.keys();
  const names = new Set([...defined, ...unfinished.map((count) => count.name), ...(yield* finishedNames())]);
  return { ...conditions, unfinished, running, histories: yield* readNameHistories([...names]) };
}

export function* readConditions(settings: Settings): Work<Conditions> {
  const now = yield* databaseTime();
  return { now, rules: yield* readRules(settings), handlers: yield* listHandlers(), load: yield* readLoad() };
}

function workerStatus(worker: WorkerRow, { now, running }: Census): WorkerStatus {
  const live = worker.renewedAt + worker.timeoutMs > now;
  return {
    id: worker.id,
    role: worker.role,
    live,
    host: worker.host,
    pid: worker.pid,
    concurrency: worker.slots,
    running: running.filter((job) => job.worker === worker.id).length,
    startedAt: isoTime(worker.startedAt),
    lastSeenAt: isoTime(worker.renewedAt),
    blockedSince: live ? isoTimeOrNull(worker.blockedSince) : null,
  };
}
