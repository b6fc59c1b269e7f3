import type { Alert, IncidentDetails } from "../core/alert-message.js";
import { succeededSince } from "../core/breaker.js";
import {
  breakerWithout,
  ERASED,
  hasRefs,
  refLabels,
  type Traces,
  withoutCustomer,
  withoutLabels,
  withoutStepNames,
  withoutValues,
} from "../core/erasure.js";
import type { JobError } from "../core/job-error.js";
import type { NewJob, Refs } from "../core/new-job.js";
import { latestSuccessAt, lockBreakers, moveBreaker, readBreakers } from "./breakers.js";
import { dismissDeadLetters } from "./dead-letters.js";
import { idsWithRefs } from "./job-search.js";
import { parseRefs } from "./refs.js";
import { allOf, forUpdate, inIds, type Sql, sql } from "./sql.js";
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

export function* stepNamesOf(jobIds: readonly string[]): Work<string[]> {
  const found = yield* rows<{ name: string }>(
    sql`select distinct name from jobwarden.journal where job_id ${inIds(jobIds)} and kind = 'step'`,
  );
  return found.map(({ name }) => name);
}

/**
 * Empties those of the jobs that have ended, and returns their ids. Each keeps its row, so that statistics, batches and
 * schedules still add up. A dead letter is dismissed, since it could never run again.
 */
export function* eraseJobs(jobIds: readonly string[], refs: Refs): Work<string[]> {
  const jobs = yield* rows<{ id: string; state: string; key: string | null; refs: string | null }>(
    sql`select cast(f.id as text) as id, state, key, refs from jobwarden.finished f where f.id ${inIds(jobIds)} order by f.id ${forUpdate}`,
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
  yield* emptyOnceKeys(sql`job_id ${ids}`);
  yield* run(sql`delete from jobwarden.journal where job_id ${ids}`);
  yield* run(sql`delete from jobwarden.refs where job_id ${ids}`);
  const labels = jobs.flatMap((job) => [...refLabels(parseRefs(job.refs)), ...(job.key ? [`key ${job.key}`] : [])]);
  const entries = sql`a.id in (select audit_id from jobwarden.audit_jobs where job_id ${ids})`;
  yield* eraseFromAudit(entries, refs, [...new Set(labels)]);
  return erased;
}

/** The key's digest stays, so that its step is still not done twice. */
function* emptyOnceKeys(which: Sql): Work<void> {
  yield* run(sql`
    update jobwarden.once_keys set step = ${ERASED}, secrets = null, refs = null,
      value = case when value is not null then '!Its result was erased.' end
    where ${which}`);
}

/** Those whose jobs have been pruned. A job that has been enqueued meanwhile still needs its reservation. */
export function eraseOnceResults(refs: Refs): Work<void> {
  // A quote inside a JSON string is escaped, so a pair that follows a brace or a comma is a whole one.
  const pairs = Object.entries(refs).map(([name, value]) => {
    const pair = `${JSON.stringify(name)}:${JSON.stringify(value)}`;
    return sql`(${contains(sql`refs`, `{${pair}`)} or ${contains(sql`refs`, `,${pair}`)})`;
  });
  return emptyOnceKeys(allOf(...pairs, sql`(select 1 from jobwarden.jobs j where j.id = job_id) is null`));
}

function contains(text: Sql, part: string): Sql {
  return sql`replace(${text}, ${part}, '') <> ${text}`;
}

/** Entries whose selection named all of the refs, which outlive their jobs. */
export function eraseAuditedSelections(refs: Refs): Work<void> {
  const labels = refLabels(refs);
  return eraseFromAudit(allOf(...labels.map((label) => contains(sql`(subject || ',')`, `${label},`))), refs, labels);
}

function* eraseFromAudit(which: Sql, refs: Refs, labels: readonly string[]): Work<void> {
  const entries = yield* rows<{ id: string } & Record<"subject" | "reason" | "detail", string | null>>(
    sql`select cast(a.id as text) as id, subject, reason, detail from jobwarden.audit a where ${which}`,
  );
  for (const entry of entries) {
    const subject = entry.subject && withoutLabels(entry.subject, labels);
    const reason = entry.reason && withoutValues(entry.reason, refs);
    const detail = entry.detail && withoutStepNames(entry.detail);
    if (subject === entry.subject && reason === entry.reason && detail === entry.detail) continue;
    yield* run(sql`
      update jobwarden.audit set subject = ${subject}, reason = ${reason}, detail = ${detail}
      where id = cast(${entry.id} as bigint)`);
  }
}

/** Returns how many there were. With `dryRun` nothing is changed. */
export function* eraseBatches(refs: Refs, dryRun: boolean): Work<number> {
  const batches = yield* rows<{ id: string; refs: string | null; followUp: string | null }>(sql`
    select cast(id as text) as id, refs, follow_up from jobwarden.batches where refs is not null or follow_up is not null`);
  // A follow-up also has the refs that its definition reads from its input.
  const refsOfFollowUp = (text: string | null) => (text && (JSON.parse(text) as NewJob).refs) || {};
  const ids = batches
    .filter((batch) => hasRefs(parseRefs(batch.refs), refs) || hasRefs(refsOfFollowUp(batch.followUp), refs))
    .map(({ id }) => id);
  if (dryRun) return ids.length;
  yield* run(sql`
    update jobwarden.batches set refs = null, follow_up = null, reason = case when reason is not null then ${ERASED} end
    where id ${inIds(ids)}`);
  return ids.length;
}

export function* eraseFromBreakers(traces: Traces): Work<void> {
  const names = [...(yield* readBreakers())].flatMap(([name, { outage }]) => (outage ? [name] : []));
  for (const [name, breaker] of yield* lockBreakers(names)) {
    // Errors from before a success no longer count, and their jobs may be too long gone to say whose they were.
    const over = breaker.phase === "closed" && succeededSince(breaker.lastSuccessAt, yield* latestSuccessAt(name));
    yield* moveBreaker(name, breaker, over ? { ...breaker, outage: null } : breakerWithout(breaker, traces));
  }
}

export function* schedulesWithRefs(refs: Refs, which = sql`retired_at is null`): Work<string[]> {
  const schedules = yield* rows<{ name: string; refs: string }>(
    sql`select name, refs from jobwarden.schedules where refs is not null and ${which} order by name`,
  );
  return schedules.filter((schedule) => hasRefs(parseRefs(schedule.refs), refs)).map(({ name }) => name);
}

/** One that has left the config keeps its row. A config that brings it back brings its input too. */
export function* eraseRetiredSchedules(refs: Refs): Work<void> {
  const retired = sql`retired_at is not null`;
  for (const name of yield* schedulesWithRefs(refs, retired)) {
    yield* run(sql`
      update jobwarden.schedules set input = ${JSON.stringify(ERASED)}, refs = null, group_key = null
      where name = ${name} and ${retired}`);
  }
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

type RecordKind = keyof typeof records;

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
