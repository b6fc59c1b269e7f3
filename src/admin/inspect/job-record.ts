import { isoTime, isoTimeOrNull } from "../../base/phrases.js";
import { toDisplay } from "../../base/values/codec.js";
import { showResult } from "../../base/values/stored-result.js";
import type { Attempt, AuditEntry, DeadReason, JobState, JobView, Progress, Step } from "../../engine/job/job-view.js";
import { healthOf, type JobTick, type Vitals } from "../../engine/job/job-view.js";
import type { Refs } from "../../engine/job/new-job.js";
import { maskSecrets } from "../../engine/job/refs.js";

/** A job's own row, finished or not. */
export interface JobRecord {
  id: string;
  name: string;
  version: number | null;
  queue: string;
  priority: number;
  key: string | null;
  batchId: string | null;
  tick: string | null;
  state: JobState;
  input: string;
  refs: Refs;
  createdAt: number;
  runAt: number;
  startedAt: number | null;
  movedAt: number | null;
  endedAt: number | null;
  progress: string | null;
  attempts: number;
  worker: string | null;
  result: string | null;
  deadReason: DeadReason | null;
  note: string | null;
  /** Null unless it is running. */
  vitals: Vitals | null;
}

/** A job as `getJob` gives it. */
export interface JobWithResult extends Omit<JobView, "result"> {
  /** Exactly what the handler returned, secrets included. Null if that was nothing. */
  result: unknown;
}

/** What other tables hold about a job, oldest first. */
export interface JobHistory {
  attempts: Attempt[];
  steps: Step[];
  audit: AuditEntry[];
}

export function viewOf(job: JobRecord, history: JobHistory, now: number): JobView {
  const shown = job.result === null ? null : showResult(job.result);
  return {
    id: job.id,
    name: job.name,
    version: job.version,
    queue: job.queue,
    priority: job.priority,
    key: job.key && maskSecrets(job.key),
    batchId: job.batchId,
    tick: job.tick === null ? null : (JSON.parse(job.tick) as JobTick),
    state: job.state,
    health: job.vitals && healthOf(job.vitals, now),
    input: toDisplay(job.input),
    refs: job.refs,
    createdAt: isoTime(job.createdAt),
    runAt: isoTime(job.runAt),
    endedAt: isoTimeOrNull(job.endedAt),
    result: shown?.result ?? null,
    deadReason: job.deadReason,
    note: job.note ?? shown?.note ?? null,
    lastHeartbeatAt: isoTimeOrNull(job.movedAt),
    steps: history.steps,
    progress: job.progress === null ? null : progressOf(job.progress),
    attempts: [...history.attempts, ...attemptInRow(job)],
    audit: history.audit,
  };
}

function progressOf(text: string): Progress {
  const { step = null, done = null, total = null, at } = JSON.parse(text) as Omit<Progress, "at"> & { at: number };
  return { step, done, total, at: isoTime(at) };
}

/** A job's `progress` column outlasts an attempt. This is null unless it was written by the one that started then. */
export function progressSince(text: string | null, startedAt: number): Progress | null {
  const progress = text === null ? null : progressOf(text);
  return progress && Date.parse(progress.at) >= startedAt ? progress : null;
}

/** A running attempt and a successful one have no row of their own. */
function attemptInRow({ state, attempts, worker, version, startedAt, endedAt }: JobRecord): Attempt[] {
  if (state !== "running" && state !== "succeeded") return [];
  if (worker === null || version === null || startedAt === null) return [];
  return [
    {
      number: attempts,
      worker,
      version,
      startedAt: isoTime(startedAt),
      endedAt: isoTimeOrNull(endedAt),
      outcome: state === "succeeded" ? state : null,
      error: null,
      abandoned: false,
    },
  ];
}
