import { parseStored, readable } from "../../db/left-out.js";
import { notifyLook } from "../../db/notifications.js";
import { byDialect, forUpdate, inTexts, type Sql, sql } from "../../db/sql.js";
import { databaseTime, rows, run, type Work } from "../../db/work.js";
import { wakeAllKeys } from "../../engine/claim/keys/queries.js";
import { lockLimits } from "../../engine/claim/limits/queries.js";
import { FAR_FUTURE } from "../../engine/wait/wait.js";
import { dueAfter, dueAfterRun } from "../../features/monitors/policy.js";
import { lockMonitorsAfter, type Monitor, saveMonitor } from "../../features/monitors/queries.js";
import { lockSchedulesAfter, saveCursors, savePause } from "../../features/schedules/queries.js";
import { type StoredSchedule, UNREADABLE_POLICY } from "../../features/schedules/row.js";
import { cursorMoved, deadlineMoved, type StepBack, stampMoved, stampsMoved } from "./policy.js";
import { isFuture, movedBack, moveRows, nextPage, type Repair, type TimedTable, tableRepair } from "./tables.js";

const LOCKED_PER_PAGE = 200;

/** The tables of what is under way. */
const current: Record<string, TimedTable> = {
  workers: {
    stamps: ["started_at", "renewed_at", "blocked_since", "ended_at"],
    deadlines: { suspect_until: "suspect_until - timeout_ms", asleep_until: "renewed_at" },
  },
  definitions: { key: "name", stamps: ["published_at"] },
  holds: { key: "id", stamps: ["since"], deadlines: { ends_at: "since" } },
  gates: { key: "key", stamps: ["empty_at", "marked_at"] },
  pressure_reports: { stamps: ["at"] },
  silences: { stamps: ["since"], deadlines: { ends_at: "since" } },
  outbox: {
    key: "id",
    stamps: ["created_at", "due_at", "held_until", "copied_at", "sent_at"],
    deadlines: { failing_at: "created_at" },
  },
  held_alerts: { key: "id", stamps: ["created_at", "due_at"] },
  waits: { key: "job_id", stamps: ["started_at"], deadlines: { ends_at: "started_at" } },
  inbox: { key: "id", stamps: ["created_at"] },
  events: { key: "key", stamps: ["emitted_at"] },
  children: { key: "job_id", stamps: ["ended_at"] },
  batches: { key: "id", stamps: ["created_at", "ended_at"], deadlines: { lapses_at: "lapses_at - timeout_ms" } },
};

/** These are moved after the jobs, which go by the stamps of their attempts. Rules and breakers read the history too. */
const past: Record<string, TimedTable> = {
  setbacks: { key: "job_id", stamps: ["started_at", "moved_at", "kept_at"] },
  attempts: { key: "id", stamps: ["started_at", "ended_at"] },
  finished: {
    key: "id",
    stamps: ["created_at", "started_at", "moved_at", "ended_at"],
    deadlines: { run_at: "created_at" },
  },
  spared: { key: "job_id", stamps: ["last_success_at"] },
  snoozers: { key: "job_id", stamps: ["since"] },
  past_deaths: { stamps: ["ended_at"] },
  stray_errors: { key: "job_id", stamps: ["at"] },
  overflows: { key: "id", stamps: ["first_at", "last_at"] },
  ticks: { key: "id", stamps: ["started_at", "ended_at"] },
  schedules: { key: "name", stamps: ["last_success_at"] },
  monitor_events: { key: "id", stamps: ["at", "started_at"] },
  setup_changes: { key: "id", stamps: ["at"] },
  once_keys: { key: "key", stamps: ["done_at", "orphaned_at"] },
  // Last, because a caller's open transaction can hold its row.
  intakes: { stamps: ["counted_at", "tokens_at"] },
};

const repairsOf = (tables: Record<string, TimedTable>) =>
  Object.fromEntries(Object.entries(tables).map(([name, table]) => [name, tableRepair(name, table)]));

/** In their order. The audit log keeps the times that the clock showed, and the statistics and task locks mend themselves. */
export const repairs: Record<string, Repair | undefined> = {
  ...repairsOf(current),
  limits: moveLimits,
  keys: moveKeys,
  states: moveStates,
  cursors: moveSchedules,
  monitors: moveMonitors,
  jobs: moveJobs,
  ...repairsOf(past),
};

function* moveLimits(step: StepBack): Work<null> {
  yield* lockLimits();
  yield* moveRows("runtime_limits", { stamps: ["since"], deadlines: { lapses_at: "since" } }, step, sql`true`);
  yield* run(sql`update jobwarden.limits_revision set revision = revision + 1`);
  return null;
}

/** Every key that waits is looked at again. A bucket from the future counts as full. */
function* moveKeys(step: StepBack): Work<null> {
  const ends = sql`held_until < ${FAR_FUTURE}`;
  yield* moveRows("key_holds", { stamps: ["since", "alarm_at"], deadlines: { held_until: "since" } }, step, ends);
  yield* moveRows("key_holds", { stamps: ["since"] }, step, sql`not ${ends}`);
  yield* moveRows("key_stalls", { stamps: ["ended_at"] }, step, sql`true`);
  // They only give time back, and moving them could make two rows the same.
  yield* run(sql`delete from jobwarden.past_key_holds where ${isFuture(sql`ends_at`)}`);
  yield* wakeAllKeys(null, 0);
  return null;
}

/** In one transaction, since a breaker knows its incident by a time that both hold. */
function* moveStates(step: StepBack): Work<null> {
  const open = sql`resolved_at is null`;
  for (const column of [sql`tally`, sql`last_alert`, sql`course`, sql`acknowledgement`]) {
    yield* moveJson({ table: sql`jobwarden.incidents`, key: sql`id`, column, which: open, noun: "incident" }, step);
  }
  const stamps = ["opened_at", "resolved_at", "news_at", "due_at"];
  yield* moveRows("incidents", { stamps }, step, sql`true`);
  const states = { column: sql`state`, which: sql`true` };
  yield* moveJson({ ...states, table: sql`jobwarden.breakers`, key: sql`name`, noun: "breaker of" }, step);
  yield* moveJson({ ...states, table: sql`jobwarden.adaptive_queues`, key: sql`queue`, noun: "adaptive queue" }, step);
  yield* run(sql`delete from jobwarden.monitor_checks where ${isFuture(sql`checked_at`)}`);
  return null;
}

function* moveJson(
  { table, key, column, which, noun }: Record<"table" | "key" | "column" | "which", Sql> & { noun: string },
  step: StepBack,
): Work<void> {
  const found = yield* rows<{ name: string; body: string }>(sql`
    select cast(${key} as text) as name, ${column} as body from ${table} where ${which} and ${column} is not null ${forUpdate}`);
  const now = yield* databaseTime();
  const read = (row: { name: string; body: string }) => ({
    ...row,
    moved: JSON.stringify(stampsMoved(parseStored(row.body, "state"), step, now)),
  });
  for (const { name, body, moved } of yield* readable(found, (row) => `the ${noun} "${row.name}"`, read)) {
    if (moved !== body)
      yield* run(sql`update ${table} set ${column} = ${moved} where ${which} and cast(${key} as text) = ${name}`);
  }
}

function* moveSchedules(step: StepBack, afterKey: string | null): Work<string | null> {
  const schedules = yield* lockSchedulesAfter(afterKey ?? "", LOCKED_PER_PAGE);
  const names = inTexts(schedules.map(({ name }) => name));
  const now = yield* databaseTime();
  const ahead = yield* rows<{ schedule: string }>(sql`
    select distinct schedule from jobwarden.ticks where schedule ${names} and manual = 0 and last_at > ${now}`);
  const ranAhead = new Set(ahead.map(({ schedule }) => schedule));
  const rewound: StoredSchedule[] = [];
  const staying: string[] = [];
  for (const schedule of schedules) {
    const { name, policy, pause } = schedule;
    const since = pause && stampMoved(pause.since, step, now);
    if (pause && since !== null && since !== pause.since) {
      yield* savePause(name, {
        ...pause,
        since,
        until: pause.until && deadlineMoved(pause.until, pause.since, step, now),
      });
    }
    const nextAt =
      policy === UNREADABLE_POLICY
        ? schedule.nextAt
        : cursorMoved(policy.cadence, schedule.nextAt, ranAhead.has(name), step, now);
    if (nextAt !== schedule.nextAt) rewound.push({ ...schedule, nextAt });
    else if (ranAhead.has(name)) staying.push(name);
  }
  yield* saveCursors(rewound);

  // The ticks of a cursor that stays keep their times. The others lose their deadlines, and count as of the true time.
  const moving = (column: Sql) => sql`${column} ${names} and not (${column} ${inTexts(staying)})`;
  yield* run(sql`
    update jobwarden.ticks set check_at = null, open = case when state in ('waiting', 'enqueued') then 1 else 0 end
    where ${moving(sql`schedule`)} and check_at is not null and ${isFuture(sql`at`)}`);
  yield* moveRows("ticks", { stamps: ["last_at"], deadlines: { at: "last_at" } }, step, moving(sql`schedule`));
  yield* moveRows("misses", { stamps: ["tick_at", "fresh_at"] }, step, moving(sql`schedule`));
  yield* moveRows("schedules", { stamps: ["done_tick_at", "succeeded_tick_at"] }, step, moving(sql`name`));
  yield* moveRows("schedules", { stamps: ["published_at", "retired_at"] }, step, sql`name ${names}`);
  return schedules.length < LOCKED_PER_PAGE ? null : (schedules.at(-1)?.name ?? null);
}

function* moveMonitors(step: StepBack, afterKey: string | null): Work<string | null> {
  const monitors = yield* lockMonitorsAfter(afterKey ?? "", LOCKED_PER_PAGE);
  const now = yield* databaseTime();
  for (const monitor of monitors) {
    const moved = monitorMoved(monitor, step, now);
    if (JSON.stringify(moved) !== JSON.stringify(monitor)) yield* saveMonitor({ ...moved, policy: monitor.policy });
  }
  return monitors.length < LOCKED_PER_PAGE ? null : (monitors.at(-1)?.name ?? null);
}

function monitorMoved(monitor: Monitor, step: StepBack, now: number): Monitor {
  const { policy, state } = monitor;
  const moved = stampsMoved(monitor, step, now);
  // Work that has just reported does not run again because the clock here went back, so one run may be passed over.
  const next = dueAfterRun(policy, now);
  const tooFar = next !== null && (state.dueAt ?? 0) > (dueAfter(policy, next) ?? next);
  moved.state.dueAt = tooFar ? next : state.dueAt;
  if (state.pause && moved.state.pause) {
    const { since, until, notBefore } = state.pause;
    moved.state.pause.until = until && deadlineMoved(until, since, step, now);
    moved.state.pause.notBefore = notBefore && deadlineMoved(notBefore, since, step, now);
  }
  return moved;
}

/**
 * A waiting job's time was set at its enqueue, at the end of an attempt or by a person. If that was in the future, it keeps
 * its wait. A wait that is longer than the step stays as it is: it may be a fixed time, which must not come early.
 */
function* moveJobs(step: StepBack, afterKey: string | null): Work<string | null> {
  const { within, lastKey } = yield* nextPage("jobs", "id", afterKey);
  const greatest = byDialect({ postgres: sql`greatest`, sqlite: sql`max` });
  const setAt = sql`${greatest}(j.created_at,
    coalesce((select a.ended_at from jobwarden.attempts a where a.job_id = j.id order by a.id desc limit 1), 0),
    coalesce((select e.at from jobwarden.audit_jobs l join jobwarden.audit e on e.id = l.audit_id
      where l.job_id = j.id order by l.audit_id desc limit 1), 0))`;
  yield* run(sql`
    update jobwarden.jobs as j set run_at = ${greatest}(run_at - ${setAt}, 0) + ${movedBack(setAt, step)}
    where ${within} and ${isFuture(sql`run_at`)} and ${isFuture(setAt)} and run_at - ${setAt} <= ${step.backMs}`);
  yield* moveRows("jobs", { stamps: ["created_at", "started_at", "moved_at", "first_attempt_at"] }, step, within);
  yield* notifyLook();
  return lastKey;
}
