import { type Sql, skipLocked, sql } from "../../db/sql.js";
import { databaseTime, first, rows, run, type Work } from "../../db/work.js";
import { type CheckedSpan, type CheckGap, gapsBetween } from "./check-gaps.js";

const SPANS_KEPT = 20;

/** Never holds without monitors, so that only those who have some pay for the record. */
export function checkUnrecordedFor(ms: number): Sql {
  return sql`(exists (select 1 from jobwarden.monitors where retired_at is null) and not exists (
    select 1 from jobwarden.monitor_checks where abs(jobwarden.now() - checked_at) < ${Math.floor(ms)}))`;
}

/** Carries on the span that is under way, if it was last noted `everyMs` ago. Only `recordCheck` begins one. */
export function spanExtension(everyMs: number, silentAfterMs: number): Sql {
  return sql`
    update jobwarden.monitor_checks set checked_at = jobwarden.now(), lapses_at = jobwarden.now() + ${silentAfterMs}
    where since = (
      select since from jobwarden.monitor_checks
      where checked_at <= jobwarden.now() - ${Math.floor(everyMs)} and lapses_at >= jobwarden.now()
        and exists (select 1 from jobwarden.monitors where retired_at is null)
      order by since desc limit 1 ${skipLocked})`;
}

/** Call `lockMonitorList` first. */
export function* recordCheck(now: number, silentAfterMs: number): Work<void> {
  const lapsesAt = now + silentAfterMs;
  const extended = yield* first(sql`
    update jobwarden.monitor_checks set checked_at = ${now}, lapses_at = ${lapsesAt}
    where since <= ${now} and lapses_at >= ${now} returning since`);
  if (extended) return;
  yield* run(
    sql`insert into jobwarden.monitor_checks (since, checked_at, lapses_at) values (${now}, ${now}, ${lapsesAt})`,
  );
  yield* run(sql`
    delete from jobwarden.monitor_checks where since not in (
      select since from jobwarden.monitor_checks where since <= ${now} order by since desc limit ${SPANS_KEPT})`);
}

export function* readCheckGaps(): Work<CheckGap[]> {
  const spans = yield* rows<CheckedSpan>(sql`select * from jobwarden.monitor_checks order by since`);
  return gapsBetween(spans, yield* databaseTime());
}
