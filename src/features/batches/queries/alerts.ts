import { anyIncidentOpen } from "../../../alerts/incidents/queries.js";
import { skipLocked, sql } from "../../../db/sql.js";
import { rows, run, type Work } from "../../../db/work.js";
import { parseRefs } from "../../../engine/job/refs.js";

const BATCHES_READ = 200;

export const anyBatchAlert = sql`(
  (select name from jobwarden.batches where alert is not null order by name limit 1) is not null
  or ${anyIncidentOpen("batch-incomplete")})`;

/** The incomplete batches that no check has seen yet. */
export function raiseBatchAlerts(): Work<{ name: string; at: number }[]> {
  return rows(sql`
    update jobwarden.batches set alert = 'raised'
    where id in (select id from jobwarden.batches where alert = 'due' ${skipLocked})
    returning name, ended_at as at`);
}

/** Newest first. */
export function* readAlertedBatches(name: string) {
  const batches = yield* rows<{ id: string; items: number; reason: string; refs: string | null }>(sql`
    select cast(b.id as text) as id, items, reason, refs from jobwarden.batches b
    where name = ${name} and alert = 'raised' order by b.ended_at desc, b.id desc limit ${BATCHES_READ}`);
  return batches.map((batch) => ({ ...batch, refs: parseRefs(batch.refs) }));
}

export function* clearBatchAlerts(name: string): Work<void> {
  yield* run(sql`update jobwarden.batches set alert = null where name = ${name} and alert = 'raised'`);
}
