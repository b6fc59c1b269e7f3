import { groupBy } from "../../../base/collections.js";
import { DAY } from "../../../base/duration.js";
import { byDialect, type Sql, skipLocked, sql } from "../../../db/sql.js";
import { rows } from "../../../db/work.js";
import { type KeyHoldSource, liftKeyHolds } from "../../../engine/claim/keys/holds.js";
import type { JobKey } from "../../../engine/claim/keys/queries.js";
import type { Sweep } from "../../../engine/hooks.js";
import { anyOlder, deleteSome } from "../../../engine/recover/prune.js";

const KEEP_PAST_MS = 30 * DAY;

/** For a row `t` with a name and a key. */
const keyHasNoJob = sql`(select 1 from jobwarden.jobs j where j.name = t.name and j.group_key = t.key limit 1) is null`;

/** A count of errors, a pause that has lapsed, or a hold with no job left to probe with. */
const longOver = sql`jobwarden.key_holds t where held_until < jobwarden.now() - ${DAY} and (probing = 0 or ${keyHasNoJob})`;

function sweepOfEndedJobs(table: Sql): Sweep {
  const where = sql`(select 1 from jobwarden.jobs j where j.id = t.job_id) is null`;
  return {
    due: sql`exists (select 1 from ${table} t where ${where})`,
    *run(limit) {
      return (yield* deleteSome({ table, key: sql`job_id`, where }, limit)).length;
    },
  };
}

export const holdSweeps: readonly Sweep[] = [
  {
    due: sql`exists (select 1 from ${longOver})`,
    *run(limit) {
      const over = yield* rows<JobKey & { source: KeyHoldSource }>(
        sql`select name, key, source from ${longOver} limit ${limit} ${skipLocked}`,
      );
      for (const [name, ofType] of groupBy(over, (row) => row.name)) {
        for (const [source, own] of groupBy(ofType, (row) => row.source)) {
          yield* liftKeyHolds(
            name,
            own.map(({ key }) => key),
            [source],
          );
        }
      }
      return over.length;
    },
  },
  {
    due: anyOlder(sql`ends_at`, sql`jobwarden.past_key_holds`, KEEP_PAST_MS),
    *run(limit) {
      const key = byDialect({ postgres: sql`ctid`, sqlite: sql`rowid` });
      const where = sql`ends_at < jobwarden.now() - ${KEEP_PAST_MS}`;
      return (yield* deleteSome({ table: sql`jobwarden.past_key_holds`, key, where }, limit)).length;
    },
  },
  sweepOfEndedJobs(sql`jobwarden.spared`),
  sweepOfEndedJobs(sql`jobwarden.hold_starters`),
];
