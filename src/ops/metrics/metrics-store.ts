import { sql } from "../../db/sql.js";
import { rows, type Work } from "../../db/work.js";
import type { ScheduleTotals } from "../../features/schedules/schedule.js";
import { withSuccesses } from "../../features/schedules/tick.js";
import { readOpenTicks } from "../../features/schedules/tick-queries.js";
import type { ScheduleFacts } from "./facts.js";

/** Schedules that are set at run time are left out: there can be one for each customer. */
export function* readConfigSchedules(): Work<ScheduleFacts[]> {
  const found = yield* rows<ScheduleTotals & { name: string; nextAt: number; pause: string | null }>(sql`
    select name, next_at, pause, recorded, skipped, missed, last_success_at, done_tick_at from jobwarden.schedules
    where source = 'config' and retired_at is null order by name`);
  const recordsOf = yield* readOpenTicks(found.map(({ name }) => name));
  return found.map(({ name, nextAt, pause, ...totals }) => {
    const ticks = recordsOf(name).map((record) => record.current);
    return { name, nextAt: pause === null ? nextAt : null, ...withSuccesses(totals, ticks) };
  });
}

/** Unlike the list in a status, this has no limit. */
export function countOpenIncidents(): Work<{ rule: string; open: number }[]> {
  return rows(sql`select rule, count(*) as open from jobwarden.incidents where resolved_at is null group by rule`);
}
