import type { Settings } from "../client/config.js";
import { listProblems } from "../core/explain-status.js";
import { type Census, jobTypeStatuses, queueStatuses } from "../core/job-type-status.js";
import { isoTime, isoTimeOrNull } from "../core/phrases.js";
import type { Status, WorkerStatus } from "../core/status-view.js";
import { countLiveRunners, readJobPolicies } from "../store/definitions.js";
import { listIncidents } from "../store/incidents.js";
import { countUnfinished, readNameHistories } from "../store/job-counts.js";
import { finishedNames } from "../store/job-search.js";
import { readRunningVitals } from "../store/job-views.js";
import { undeliveredAlerts } from "../store/outbox.js";
import type { Database } from "../store/store.js";
import { lastTurnAt } from "../store/turns.js";
import { databaseTime, type Work } from "../store/work.js";
import { listWorkers, type WorkerRow } from "../store/workers.js";

const MAX_OPEN_INCIDENTS = 1000;

export function* readStatus(db: Database, settings: Settings): Work<Status> {
  const census = yield* takeCensus(settings);
  const jobTypes = jobTypeStatuses(census);
  const openIncidents = yield* listIncidents({ open: true, limit: MAX_OPEN_INCIDENTS });
  const present = (yield* listWorkers()).filter((worker) => worker.state === "live");
  const workers = present.map((worker) => workerStatus(worker, census));
  const problems = listProblems(census, { workers, jobTypes, openIncidents }, yield* undeliveredAlerts());
  return {
    healthy: problems.length === 0,
    problems,
    at: isoTime(census.now),
    database: { kind: db.dialect, location: db.location },
    workers,
    queues: queueStatuses(census),
    jobTypes,
    openIncidents,
    lastCheckAt: isoTimeOrNull(yield* lastTurnAt("watchdog")),
  };
}

export function* takeCensus(settings: Settings): Work<Census> {
  const now = yield* databaseTime();
  const policies = yield* readPolicies(settings);
  // Leases are judged before the counts, which can take long enough for one to seem expired in this snapshot.
  const runners = yield* countLiveRunners();
  const running = yield* readRunningVitals();
  const unfinished = yield* countUnfinished();
  const names = new Set([...policies.keys(), ...unfinished.map((count) => count.name), ...(yield* finishedNames())]);
  return { now, policies, runners, unfinished, running, histories: yield* readNameHistories([...names]) };
}

/** What workers have published, and this process's own definitions of the jobs that none has. */
export function* readPolicies(settings: Settings): Work<Census["policies"]> {
  const own = [...settings.jobs].map(([name, job]) => [name, job.policy] as const);
  return new Map([...own, ...(yield* readJobPolicies())]);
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
