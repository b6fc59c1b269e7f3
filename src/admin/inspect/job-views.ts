import { groupBy } from "../../base/collections.js";
import { isoTime, isoTimeOrNull } from "../../base/phrases.js";
import type { Keyring } from "../../base/secrets/seal.js";
import { openResult } from "../../base/values/stored-result.js";
import { inIds, type Sql, sql } from "../../db/sql.js";
import { databaseTime, rows, type Work } from "../../db/work.js";
import type { JobError } from "../../engine/job/job-error.js";
import type { Attempt, AuditEntry, JobState, JobView, Vitals } from "../../engine/job/job-view.js";
import { shownRefs } from "../../engine/job/refs.js";
import { leaseHolds } from "../../engine/recover/workers.js";
import { stepOf } from "../../engine/run/steps/journal.js";
import { type JobHistory, type JobRecord, type JobWithResult, viewOf } from "./job-record.js";
import type { RunningVitals } from "./job-type-status.js";

// A job can snooze or be requeued without end, so a view holds only the latest of each.
const MAX_ATTEMPTS = 100;
const MAX_AUDIT_ENTRIES = 100;
const MAX_STEPS = 1000;

type JobRow = Omit<JobRecord, "refs" | "vitals"> & { refs: string | null };
type VitalsRow = Omit<Vitals, "leaseHolds"> & { leaseHolds: number };

const sharedColumns = sql`cast(j.id as text) as id, j.name, j.version, j.queue, j.priority, j.key, j.input, j.refs,
  j.created_at, j.run_at, j.started_at, j.moved_at, j.progress, j.attempts, j.worker, cast(j.batch_id as text) as batch_id,
  (select t.value from jobwarden.journal t where t.job_id = j.id and t.kind = 'tick') as tick`;

const unfinishedState = sql`case when j.worker is null then 'queued' else 'running' end`;

/** For a row `j` of `jobs` or `running`. */
const vitalsColumns = sql`j.soft_ms, j.progress_ms, j.hard_ms,
  (select count(*) from jobwarden.workers w where w.id = j.worker and ${leaseHolds}) as lease_holds`;

function vitalsOf({ leaseHolds, startedAt, movedAt, softMs, progressMs, hardMs }: VitalsRow): Vitals {
  return { leaseHolds: leaseHolds > 0, startedAt, movedAt, softMs, progressMs, hardMs };
}

/** The jobs that exist, in the order of `ids`, in the same few statements however many they are. */
export function* readJobViews(ids: readonly string[]): Work<JobView[]> {
  if (ids.length === 0) return [];
  const now = yield* databaseTime();
  const records = yield* readJobRecords(ids);
  const historyOf = yield* readHistories(ids);
  return ids.flatMap((id) => {
    const record = records.get(id);
    return record ? [viewOf(record, historyOf(id), now)] : [];
  });
}

/** One job as a program reads it: with its key as it was given, and its result as the handler returned it. */
export function* readJob(id: string, keyring: Keyring): Work<JobWithResult | null> {
  const now = yield* databaseTime();
  const record = (yield* readJobRecords([id])).get(id);
  if (!record) return null;
  const view = { ...viewOf(record, (yield* readHistories([id]))(id), now), key: record.key };
  if (record.result === null) return view;
  const { result, note } = openResult(record.result, keyring);
  return { ...view, result, note: record.note ?? note };
}

function* readJobRecords(ids: readonly string[]): Work<Map<string, JobRecord>> {
  const unfinished = yield* rows<JobRow & VitalsRow>(sql`
    select ${sharedColumns}, ${unfinishedState} as state, null as ended_at, null as result, null as dead_reason,
      null as note, ${vitalsColumns}
    from jobwarden.jobs j where j.id ${inIds(ids)}`);
  const finished = yield* rows<JobRow>(sql`
    select ${sharedColumns}, state, ended_at, result, dead_reason, note
    from jobwarden.finished j where j.id ${inIds(ids)}`);
  const records = new Map<string, JobRecord>();
  const add = (row: JobRow, vitals: Vitals | null) =>
    records.set(row.id, { ...row, refs: shownRefs(row.refs), vitals });
  for (const row of unfinished) add(row, row.state === "running" ? vitalsOf(row) : null);
  for (const row of finished) add(row, null);
  return records;
}

type AttemptRow = Pick<Attempt, "number" | "worker" | "version" | "outcome"> & {
  startedAt: number;
  endedAt: number;
  error: string | null;
  abandoned: number;
};

function* readHistories(ids: readonly string[]): Work<(id: string) => JobHistory> {
  const attempts = yield* latestOfEach<AttemptRow>(
    MAX_ATTEMPTS,
    sql`select *, id as sequence from jobwarden.attempts where job_id ${inIds(ids)}`,
    sql`number, worker, version, started_at, ended_at, outcome, error, abandoned`,
  );
  const steps = yield* latestOfEach<{ name: string; startedAt: number; endedAt: number | null }>(
    MAX_STEPS,
    sql`select *, position as sequence from jobwarden.journal where job_id ${inIds(ids)} and kind = 'step'`,
    sql`name, started_at, ended_at`,
  );
  const audit = yield* latestOfEach<Pick<AuditEntry, "action" | "reason"> & { at: number; actor: string }>(
    MAX_AUDIT_ENTRIES,
    sql`select l.job_id, a.*, a.id as sequence from jobwarden.audit_jobs l
      join jobwarden.audit a on a.id = l.audit_id where l.job_id ${inIds(ids)}`,
    sql`at, action, actor, reason`,
  );
  return (id) => ({
    attempts: attempts(id).map(attemptOf),
    steps: steps(id).map((row) => ({
      name: row.name,
      startedAt: isoTime(row.startedAt),
      endedAt: isoTimeOrNull(row.endedAt),
    })),
    audit: audit(id).map((row) => ({ at: isoTime(row.at), action: row.action, by: row.actor, reason: row.reason })),
  });
}

function attemptOf(row: AttemptRow): Attempt {
  return {
    number: row.number,
    worker: row.worker,
    version: row.version,
    startedAt: isoTime(row.startedAt),
    endedAt: isoTime(row.endedAt),
    outcome: row.outcome,
    error: row.error === null ? null : (JSON.parse(row.error) as JobError),
    abandoned: row.abandoned === 1,
  };
}

/** Each job's last rows of `source`, which has a `job_id` and a `sequence`, oldest first. */
function* latestOfEach<Row>(max: number, source: Sql, columns: Sql): Work<(id: string) => Row[]> {
  const found = yield* rows<Row & { job: string }>(sql`
    select cast(job_id as text) as job, ${columns} from (
      select job_id, ${columns}, row_number() over (partition by job_id order by sequence desc) as place
      from (${source}) s
    ) ranked where place <= ${max} order by place desc`);
  const byJob = groupBy(found, (row) => row.job);
  return (id) => byJob.get(id) ?? [];
}

export function* readJobStates(ids: readonly string[]): Work<Map<string, JobState>> {
  if (ids.length === 0) return new Map();
  const found = yield* rows<{ id: string; state: JobState }>(sql`
    select cast(j.id as text) as id, ${unfinishedState} as state from jobwarden.jobs j where j.id ${inIds(ids)}
    union all select cast(f.id as text), state from jobwarden.finished f where f.id ${inIds(ids)}`);
  return new Map(found.map(({ id, state }) => [id, state]));
}

/** Every running job, the one that started first at the front. */
export function* readRunningVitals(): Work<RunningVitals[]> {
  const running = yield* rows<Omit<RunningVitals, "leaseHolds" | "step"> & VitalsRow & { progress: string | null }>(sql`
    select cast(j.id as text) as id, j.name, j.worker, j.started_at, j.moved_at, j.progress, ${vitalsColumns},
      (select w.blocked_since from jobwarden.workers w where w.id = j.worker and ${leaseHolds}) as blocked_since
    from jobwarden.running j order by j.started_at, j.id`);
  return running.map((row) => ({ ...row, ...vitalsOf(row), step: stepOf(row) }));
}
