import { type Sql, sql } from "../../db/sql.js";
import { rows, type Work } from "../../db/work.js";
import type { NewJob } from "../../engine/job/new-job.js";
import { describeWaitingFollowUps, type WaitingFollowUp } from "./policy.js";

const BATCHES_NAMED = 3;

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
  const found = yield* rows<{ id: string; followUp: string }>(sql`
    select cast(b.id as text) as id, follow_up from jobwarden.batches b
    where ${followUpCanWait} and b.id in (select f.batch_id from jobwarden.finished f where f.state = 'dead' and ${letters})
    order by b.id limit ${BATCHES_NAMED + 1}`);
  const waiting = found.map(
    ({ id, followUp }): WaitingFollowUp => ({ batchId: id, name: (JSON.parse(followUp) as NewJob).name }),
  );
  return waiting.length > 0 ? describeWaitingFollowUps(waiting, BATCHES_NAMED) : null;
}
