import { parseStored, readable } from "../../../db/left-out.js";
import { type Sql, sql } from "../../../db/sql.js";
import { rows, type Work } from "../../../db/work.js";
import type { NewJob } from "../../../engine/job/new-job.js";

const BATCHES_NAMED = 3;

type WithFollowUp = { id: string; name: string; refs: string | null; followUp: NewJob | null };

/** `source` is a statement from its `from` on. A batch whose follow-up cannot be read is left out. */
export function* readFollowUps(source: Sql): Work<WithFollowUp[]> {
  const found = yield* rows<Omit<WithFollowUp, "followUp"> & { followUp: string | null }>(
    sql`select cast(id as text) as id, name, refs, follow_up ${source}`,
  );
  return yield* readable(
    found,
    ({ id }) => `batch ${id}`,
    ({ followUp, ...row }) => ({
      ...row,
      followUp: followUp === null ? null : parseStored<NewJob>(followUp, "follow_up"),
    }),
  );
}

/** For a row `b` of `batches`: it has a follow-up to come, which a dead chunk holds back. */
export const followUpCanWait = sql`(b.ended_at is null and b.follow_up is not null and b.follow_up_when = 'settled')`;

/**
 * For a dead letter with this `batch_id`: a follow-up waits for it, or will once the job that left the batch incomplete
 * is requeued. If it were pruned, the follow-up would run without anybody having decided so.
 */
export function holdsFollowUp(batchId: Sql): Sql {
  return sql`(select 1 from jobwarden.batches b where b.id = ${batchId} and (${followUpCanWait}
    or (b.state = 'incomplete' and b.follow_up_when = 'settled' and coalesce(
      (select p.state from jobwarden.finished p where p.id = b.parent_id),
      (select 'dead' from jobwarden.jobs p where p.id = b.parent_id)) = 'dead'))) is not null`;
}

/** Says which follow-ups wait for an incident's dead letters, or for one dead letter. Null if none does. */
export function* readFollowUpNote(of: { incidentId: string } | { jobId: string }): Work<string | null> {
  const letters =
    "jobId" in of ? sql`f.id = cast(${of.jobId} as bigint)` : sql`f.incident_id = cast(${of.incidentId} as bigint)`;
  const found = yield* readFollowUps(sql`
    from jobwarden.batches b
    where ${followUpCanWait} and b.id in (select f.batch_id from jobwarden.finished f where f.state = 'dead' and ${letters})
    order by b.id limit ${BATCHES_NAMED + 1}`);
  const named = found.slice(0, BATCHES_NAMED).map(({ id, followUp }) => `"${followUp?.name}" of batch ${id}`);
  if (named.length === 0) return null;
  const list = `${named.join(", ")}${found.length > BATCHES_NAMED ? " and others" : ""}`;
  const subject = found.length === 1 ? `The follow-up ${list} waits` : `The follow-ups ${list} wait`;
  return `${subject} until each dead chunk has succeeded or been dismissed.`;
}
