import type { Alert, IncidentDetails } from "../core/alert-message.js";
import { ERASED, hasRefs, type Traces, withoutCustomer, withoutValues } from "../core/erasure.js";
import type { JobError } from "../core/job-error.js";
import type { Refs } from "../core/new-job.js";
import { dismissDeadLetters } from "./dead-letters.js";
import { idsWithRefs } from "./job-search.js";
import { parseRefs } from "./refs.js";
import { forUpdate, inIds, join, type Sql, sql } from "./sql.js";
import { rows, run, type Work } from "./work.js";

const PAGE_ROWS = 500;

export function* findJobsWithRefs(refs: Refs): Work<string[]> {
  const found = yield* rows<{ id: string }>(
    sql`select cast(r.id as text) as id from (${idsWithRefs(refs)}) r order by r.id`,
  );
  return found.map(({ id }) => id);
}

export function* errorMessagesOf(jobIds: readonly string[]): Work<string[]> {
  const found = yield* rows<{ error: string }>(
    sql`select error from jobwarden.attempts where job_id ${inIds(jobIds)} and error is not null`,
  );
  return found.map(({ error }) => (JSON.parse(error) as JobError).message);
}

/**
 * Empties those of the jobs that have ended, and returns their ids. Each keeps its row, so that statistics, batches and
 * schedules still add up. A dead letter is dismissed, since it could never run again.
 */
export function* eraseJobs(jobIds: readonly string[], refs: Refs): Work<string[]> {
  const jobs = yield* rows<{ id: string; state: string }>(
    sql`select cast(f.id as text) as id, state from jobwarden.finished f where f.id ${inIds(jobIds)} order by f.id ${forUpdate}`,
  );
  const erased = jobs.map(({ id }) => id);
  const ids = inIds(erased);
  yield* dismissDeadLetters(
    jobs.flatMap(({ id, state }) => (state === "dead" ? [id] : [])),
    null,
  );
  yield* run(sql`
    update jobwarden.finished set input = ${JSON.stringify(ERASED)}, note = ${ERASED}, secrets = null, refs = null,
      key = null, keep_key_ms = null, group_key = null, progress = null, result = null, trace = null
    where id ${ids}`);
  yield* run(sql`update jobwarden.attempts set error = null where job_id ${ids}`);
  yield* run(sql`update jobwarden.setbacks set refs = null, progress = null where job_id ${ids}`);
  // The key's digest stays, so that its step is still not done twice.
  yield* run(sql`
    update jobwarden.once_keys set step = ${ERASED}, secrets = null,
      value = case when value is not null then '!Its result was erased.' end
    where job_id ${ids}`);
  yield* run(sql`delete from jobwarden.journal where job_id ${ids}`);
  yield* run(sql`delete from jobwarden.refs where job_id ${ids}`);
  yield* eraseFromAudit(sql`a.id in (select audit_id from jobwarden.audit_jobs where job_id ${ids})`, refs);
  return erased;
}

/** Entries whose selection named one of the refs, which outlive their jobs. */
export function eraseAuditedSelections(refs: Refs): Work<void> {
  const selections = Object.entries(refs).map(
    ([name, value]) => sql`replace(subject || ',', ${`ref ${name}=${value},`}, '') <> subject || ','`,
  );
  return eraseFromAudit(join(selections, " or "), refs);
}

function* eraseFromAudit(which: Sql, refs: Refs): Work<void> {
  const entries = yield* rows<{ id: string; subject: string | null; reason: string | null }>(
    sql`select cast(a.id as text) as id, subject, reason from jobwarden.audit a where ${which}`,
  );
  for (const entry of entries) {
    const [subject, reason] = [entry.subject, entry.reason].map((text) => text && withoutValues(text, refs));
    if (subject === entry.subject && reason === entry.reason) continue;
    yield* run(sql`
      update jobwarden.audit set subject = ${subject ?? null}, reason = ${reason ?? null}
      where id = cast(${entry.id} as bigint)`);
  }
}

/** Returns how many there were. With `dryRun` nothing is changed. */
export function* eraseBatches(refs: Refs, dryRun: boolean): Work<number> {
  const batches = yield* rows<{ id: string; refs: string }>(
    sql`select cast(id as text) as id, refs from jobwarden.batches where refs is not null`,
  );
  const ids = batches.filter((batch) => hasRefs(parseRefs(batch.refs), refs)).map(({ id }) => id);
  if (dryRun) return ids.length;
  yield* run(sql`
    update jobwarden.batches set refs = null, follow_up = null, reason = case when reason is not null then ${ERASED} end
    where id ${inIds(ids)}`);
  return ids.length;
}

export function* schedulesWithRefs(refs: Refs): Work<string[]> {
  const schedules = yield* rows<{ name: string; refs: string }>(
    sql`select name, refs from jobwarden.schedules where refs is not null order by name`,
  );
  return schedules.filter((schedule) => hasRefs(parseRefs(schedule.refs), refs)).map(({ name }) => name);
}

const records = {
  incidents: {
    table: sql`jobwarden.incidents`,
    column: sql`details`,
    incident: sql`t.id`,
    erase: (text: string, traces: Traces) => withoutCustomer(JSON.parse(text) as IncidentDetails, traces),
  },
  alerts: {
    table: sql`jobwarden.outbox`,
    column: sql`alert`,
    incident: sql`t.incident_id`,
    erase(text: string, traces: Traces) {
      const alert = JSON.parse(text) as Alert;
      const data = withoutCustomer(alert.data, traces);
      return data && { ...alert, data };
    },
  },
};

export type RecordKind = keyof typeof records;

export interface ErasedPage {
  incidentIds: string[];
  /** Where the next page starts; null after the last. */
  next: string | null;
}

/** Takes the customer out of a page of incidents, or of their sent and waiting alerts. */
export function* eraseFromRecords(kind: RecordKind, after: string, traces: Traces, dryRun: boolean): Work<ErasedPage> {
  const { table, column, incident, erase } = records[kind];
  const page = yield* rows<{ id: string; incidentId: string; text: string }>(sql`
    select cast(t.id as text) as id, cast(${incident} as text) as incident_id, ${column} as text from ${table} t
    where t.id > cast(${after} as bigint) and ${column} is not null order by t.id limit ${PAGE_ROWS}
    ${dryRun ? sql`` : forUpdate}`);
  const incidentIds: string[] = [];
  for (const { id, incidentId, text } of page) {
    const erased = erase(text, traces);
    if (!erased) continue;
    incidentIds.push(incidentId);
    if (dryRun) continue;
    yield* run(sql`update ${table} set ${column} = ${JSON.stringify(erased)} where id = cast(${id} as bigint)`);
  }
  return { incidentIds, next: page[PAGE_ROWS - 1]?.id ?? null };
}
