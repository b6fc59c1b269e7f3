import { isoTime } from "../../base/phrases.js";
import { allOf, olderThan, sql, tableOf } from "../../db/sql.js";
import { only, rows, run, type Work } from "../../db/work.js";
import type { AuditRecord } from "../api.js";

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

/** Newest first. */
export function* listAuditEntries(after: string | null, limit: number): Work<AuditRecord[]> {
  const entries = yield* rows<Omit<AuditRecord, "at" | "sampleIds"> & { at: number; sampleIds: string | null }>(sql`
    select cast(a.id as text) as id, at, action, actor as "by", reason, subject, detail, job_count, sample_ids
    from jobwarden.audit a where ${allOf(olderThan(sql`a.id`, after))} order by a.id desc limit ${limit}`);
  return entries.map((entry) => ({ ...entry, at: isoTime(entry.at), sampleIds: entry.sampleIds?.split(",") ?? [] }));
}
