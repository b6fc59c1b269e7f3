import { addJobsToAuditEntry } from "../../admin/actions/audit.js";
import { idsOf } from "../../admin/actions/change.js";
import { dismissDeadLetters } from "../../admin/dead-letters/queries.js";
import { idsWithRefs } from "../../admin/inspect/job-search.js";
import { allOf, forUpdate, inIds, type Sql, sql } from "../../db/sql.js";
import { rows, run, type Work } from "../../db/work.js";
import type { Hooks } from "../../engine/hooks.js";
import type { Refs } from "../../engine/job/new-job.js";
import { ERASED, parseRefs } from "../../engine/job/refs.js";
import { refLabels, withoutLabels, withoutStepNames, withoutValues } from "./policy.js";

export function* findJobsWithRefs(refs: Refs): Work<string[]> {
  return idsOf(yield* rows(sql`select cast(r.id as text) as id from (${idsWithRefs(refs)}) r order by r.id`));
}

/**
 * Empties those of the jobs that have ended, notes them in the audit entry, and returns their ids.
 * Each keeps its row, so that statistics, batches and schedules still add up. A dead letter is dismissed, since it could
 * never run again.
 */
export function* eraseJobs(
  jobIds: readonly string[],
  refs: Refs,
  entryId: string,
  hooks: readonly Hooks[],
): Work<string[]> {
  const jobs = yield* rows<{ id: string; state: string; key: string | null; refs: string | null }>(
    sql`select cast(f.id as text) as id, state, key, refs from jobwarden.finished f where f.id ${inIds(jobIds)} order by f.id ${forUpdate}`,
  );
  const erased = idsOf(jobs);
  const ids = inIds(erased);
  yield* dismissDeadLetters(idsOf(jobs.filter(({ state }) => state === "dead")), null, hooks);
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
  if (erased.length > 0) yield* addJobsToAuditEntry(entryId, erased);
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
