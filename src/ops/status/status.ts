import type { AttentionReport } from "../../admin/api.js";
import {
  countUnfinished,
  listHandlers,
  readLoad,
  readNameHistories,
  readRules,
} from "../../admin/inspect/job-counts.js";
import { finishedNames } from "../../admin/inspect/job-search.js";
import { type Census, type Conditions, jobTypeStatuses, queueStatuses } from "../../admin/inspect/job-type-status.js";
import { readRunningVitals } from "../../admin/inspect/job-views.js";
import { isLimited, knownScopes, limitStatus } from "../../admin/inspect/limit-status.js";
import type { Status, WorkerStatus } from "../../admin/inspect/status-view.js";
import { undeliveredAlerts } from "../../alerts/outbox.js";
import { listIncidents, readSilences } from "../../alerts/queries.js";
import { ALERT_CHECK_FAILS, alertCheckFails, checkedLately, readWatch, watchdogProblems } from "../../alerts/watch.js";
import { isoTime, isoTimeOrNull } from "../../base/phrases.js";
import type { Database } from "../../db/store.js";
import { taskLockTakenAt } from "../../db/task-locks.js";
import { databaseTime, type Work } from "../../db/work.js";
import { listWorkers, type WorkerRow } from "../../engine/recover/workers.js";
import { readMonitorViews } from "../../features/monitors/calls.js";
import { monitorProblems } from "../../features/monitors/explain.js";
import { readSchedulesStatus } from "../../features/schedules/calls.js";
import type { AllSettings } from "../settings.js";
import { listProblems, uncoveredProblems } from "./problems.js";

const MAX_OPEN_INCIDENTS = 1000;

export function* readStatus(db: Database, settings: AllSettings): Work<Status> {
  return (yield* readAttention(db, settings)).status;
}

export function* readAttention(db: Database, settings: AllSettings): Work<AttentionReport> {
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
    lastCheckAt: isoTimeOrNull(yield* taskLockTakenAt("watchdog")),
  };
  return {
    status,
    watched: checkedLately(watch),
    problems: withTheRest(uncoveredProblems(census, standing, channels)),
  };
}

export function* takeCensus(settings: AllSettings): Work<Census> {
  // Leases are judged before the counts, which can take long enough for one to seem expired in this snapshot.
  const conditions = yield* readConditions(settings);
  const running = yield* readRunningVitals();
  const unfinished = yield* countUnfinished();
  const defined = conditions.rules.jobs.keys();
  const names = new Set([...defined, ...unfinished.map((count) => count.name), ...(yield* finishedNames())]);
  return { ...conditions, unfinished, running, histories: yield* readNameHistories([...names]) };
}

export function* readConditions(settings: AllSettings): Work<Conditions> {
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
