import { prefix } from "../../../db/columns.js";
import { type Sql, sql } from "../../../db/sql.js";

export const batchesChanges: Sql[] = [
  // 'settled' waits until no chunk is a dead letter, and 'ended' does not. 'never' marks a follow-up that was
  // cancelled. `state` can now also be 'cancelled'.
  sql`alter table jobwarden.batches add column follow_up_when text not null default 'settled'`,
  // A dead chunk that the follow-up waits for. While it stays dead, a check need not read the batch's other chunks.
  sql`alter table jobwarden.batches add column held_by bigint`,
  // How often the job that fills it had snoozed when it last worked on it.
  sql`alter table jobwarden.batches add column snoozes integer`,

  // The latest tick whose job has succeeded. Where its record is pruned, `done_tick_at` is the nearest that is known.
  sql`alter table jobwarden.schedules add column succeeded_tick_at bigint`,
  sql`update jobwarden.schedules as s set succeeded_tick_at = coalesce(
      (select max(t.at) from jobwarden.ticks t where t.schedule = s.name and t.outcome = 'succeeded'), done_tick_at)
    where last_success_at is not null`,
  sql`create index ${prefix}ticks_dead on jobwarden.ticks (job_id) where outcome = 'dead'`,
];
