import { inTexts, skipLocked, sql, tableOf } from "../../db/sql.js";
import { only, rows, run, type Work } from "../../db/work.js";
import { parseRefs } from "../../engine/job/refs.js";
import type { Miss, MissedSchedule } from "./missed-run.js";
import type { SchedulePolicy } from "./schedule.js";

export const anyFreshMiss = sql`exists (select 1 from jobwarden.misses where fresh > 0)`;

/** For a row `m` of `misses`: its schedule still runs, and neither that tick nor a later one has succeeded. */
const lasts = sql`exists (select 1 from jobwarden.schedules s
  where s.name = m.schedule and s.pause is null and s.retired_at is null and coalesce(s.done_tick_at, 0) < m.tick_at)`;

/** At most one for each schedule. */
export function* noteMisses(misses: readonly Omit<Miss, "subject">[]): Work<void> {
  if (misses.length === 0) return;
  const table = tableOf(misses, {
    schedule: ["text", (miss) => miss.schedule],
    job: ["text", (miss) => miss.job],
    tick_at: ["bigint", (miss) => miss.tickAt],
    fresh: ["bigint", (miss) => miss.fresh],
    fresh_at: ["bigint", (miss) => miss.freshAt],
    cause: ["text", (miss) => miss.cause],
    job_id: ["bigint", (miss) => miss.jobId],
  });
  yield* run(sql`
    insert into jobwarden.misses as m (schedule, job, tick_at, fresh, fresh_at, cause, job_id)
    select * from ${table} n where true
    on conflict (schedule) do update set job = excluded.job, cause = excluded.cause, job_id = excluded.job_id,
      tick_at = case when excluded.tick_at > m.tick_at then excluded.tick_at else m.tick_at end,
      fresh = m.fresh + excluded.fresh, fresh_at = case when m.fresh > 0 then m.fresh_at else excluded.fresh_at end`);
}

export function lockFreshMisses(limit: number): Work<Miss[]> {
  return rows(sql`
    select schedule, job, tick_at, fresh, fresh_at, cause, cast(job_id as text) as job_id, subject
    from jobwarden.misses where fresh > 0 order by job limit ${limit} ${skipLocked}`);
}

export function* countMissesUnder(subject: string, schedules: readonly string[]): Work<void> {
  yield* run(sql`update jobwarden.misses set fresh = 0, subject = ${subject} where schedule ${inTexts(schedules)}`);
}

/** For each subject, its job and whether any of its schedules has yet to recover. */
export function readMissSubjects(): Work<{ subject: string; job: string; lasting: number }[]> {
  return rows(sql`
    select subject, min(job) as job, count(*) filter (where ${lasts}) as lasting
    from jobwarden.misses m where subject is not null group by subject`);
}

/** A sample of an incident's schedules, first those that have yet to recover and then the retired, and how many it has in all. */
export function* readMissedSchedules(
  subject: string,
  limit: number,
): Work<{ total: number; sample: MissedSchedule[] }> {
  type Row = Omit<MissedSchedule, "refs" | "policy" | "state"> &
    Record<"refs" | "policy" | "pause", string | null> & { retiredAt: number | null; lasting: number };
  const found = yield* rows<Row>(sql`
    select m.schedule, m.job, m.tick_at, m.cause, cast(m.job_id as text) as job_id, o.refs, o.policy, o.pause,
      o.retired_at, o.last_success_at, case when ${lasts} then 1 else 0 end as lasting
    from jobwarden.misses m left join jobwarden.schedules o on o.name = m.schedule
    where m.subject = ${subject} order by lasting desc, o.retired_at is null, m.tick_at desc, m.schedule limit ${limit}`);
  const { total } = yield* only<{ total: number }>(
    sql`select count(*) as total from jobwarden.misses where subject = ${subject}`,
  );
  const sample = found.map(({ refs, policy, pause, retiredAt, lasting, ...row }): MissedSchedule => {
    const stopped = policy === null ? "removed" : retiredAt !== null ? "retired" : pause && "paused";
    return {
      ...row,
      refs: parseRefs(refs),
      policy: policy === null ? null : (JSON.parse(policy) as SchedulePolicy),
      state: stopped || (lasting === 1 ? "missing" : "recovered"),
    };
  });
  return { total, sample };
}

/** A row that is locked is getting a new miss, which a new incident will count. */
export function* forgetMisses(subject: string): Work<void> {
  yield* run(sql`
    delete from jobwarden.misses where schedule in (
      select schedule from jobwarden.misses where subject = ${subject} and fresh = 0 ${skipLocked})`);
}
