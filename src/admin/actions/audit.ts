import { allOf, inIds, olderThan, sql, tableOf } from "../../db/sql.js";
import { only, rows, run, type Work } from "../../db/work.js";

const SAMPLE_SIZE = 5;

export interface NewAuditEntry {
  action: string;
  actor: string;
  reason: string | null;
  subject: string | null;
  detail: string | null;
}

/** An entry's `detail`, from the parts that apply. */
export function auditDetail(...parts: (string | false | null | undefined)[]): string | null {
  return parts.filter(Boolean).join("; ") || null;
}

/** Returns the entry's id. */
export function* insertAuditEntry({ action, actor, reason, subject, detail }: NewAuditEntry): Work<string> {
  const entry = yield* only<{ id: string }>(sql`
    insert into jobwarden.audit (at, action, actor, reason, subject, detail)
    values (jobwarden.now(), ${action}, ${actor}, ${reason}, ${subject}, ${detail}) returning cast(id as text) as id`);
  return entry.id;
}

export function* addJobsToAuditEntry(entryId: string, jobIds: readonly string[]): Work<void> {
  yield* run(sql`
    insert into jobwarden.audit_jobs (job_id, audit_id)
    select job_id, cast(${entryId} as bigint) from ${tableOf(jobIds, { job_id: ["bigint", (id) => id] })} j`);
  // The entry keeps its own count and sample, because those rows are pruned with their jobs.
  yield* run(sql`
    update jobwarden.audit as a set job_count = job_count + ${jobIds.length}, sample_ids = (
      select string_agg(cast(job_id as text), ',' order by job_id) from (
        select job_id from jobwarden.audit_jobs where audit_id = a.id order by job_id limit ${SAMPLE_SIZE}) s)
    where a.id = cast(${entryId} as bigint)`);
}

interface AuditRow extends NewAuditEntry {
  id: string;
  at: number;
  jobCount: number;
  sampleIds: string[];
}

/** Newest first. */
export function* listAuditEntries(after: string | null, limit: number): Work<AuditRow[]> {
  const entries = yield* rows<Omit<AuditRow, "sampleIds"> & { sample: string | null }>(sql`
    select cast(a.id as text) as id, at, action, actor, reason, subject, detail, job_count, sample_ids as sample
    from jobwarden.audit a where ${allOf(olderThan(sql`a.id`, after))} order by a.id desc limit ${limit}`);
  return entries.map(({ sample, ...entry }) => ({ ...entry, sampleIds: sample?.split(",") ?? [] }));
}

/** Of these jobs' attempts, the last to start before its job's latest requeue. "0" if there is none. */
export function* lastAttemptBeforeRequeue(jobIds: readonly string[]): Work<string> {
  const last = yield* only<{ id: string }>(sql`
    select cast(coalesce(max(t.id + 0), 0) as text) as id from jobwarden.attempts t
    where t.job_id ${inIds(jobIds)} and t.started_at < (
      select max(a.at) from jobwarden.audit_jobs l join jobwarden.audit a on a.id = l.audit_id
      where l.job_id = t.job_id and a.action = 'requeue')`);
  return last.id;
}
