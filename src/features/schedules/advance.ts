import { randomUUID } from "node:crypto";
import { listHandlers, readLoad } from "../../admin/inspect/job-counts.js";
import type { Conditions } from "../../admin/inspect/job-type-status.js";
import { isoTime } from "../../base/phrases.js";
import type { Dialect } from "../../db/sql.js";
import type { Work } from "../../db/work.js";
import { readLimitRules } from "../../engine/claim/limits/queries.js";
import { lockUnstarted } from "../../engine/enqueue/keys.js";
import type { JobTick } from "../../engine/job/job-view.js";
import type { NewJob } from "../../engine/job/new-job.js";
import { type DueTicks, dueTicks } from "./due-ticks.js";
import { MAX_PENDING, NO_OBSTACLE, obstacleTo, planTicks, type TickPlan } from "./policy.js";
import { saveCursors } from "./queries.js";
import type { Schedule, StoredSchedule } from "./schedule.js";
import { type Tick, withSuccesses } from "./tick.js";
import {
  addTickJobs,
  noteMisses,
  pruneTicks,
  readOpenTicks,
  replaceTicks,
  type TickRecord,
  withdrawJobs,
} from "./tick-queries.js";
import type { Miss } from "./wording.js";

export const TICKS_KEPT = 100;
/** A schedule's records are pruned once for this many new ones. */
const PRUNE_EVERY = 25;

export interface Turn {
  /** Locked. */
  schedule: StoredSchedule;
  due: DueTicks | null;
  manual?: boolean;
  /** It is being paused or retired, and was running until now. */
  stopsNow?: boolean;
}

interface Advanced {
  /** With its new cursor and totals. */
  schedule: StoredSchedule;
  /** Its open and its new ticks. */
  ticks: Tick[];
  jobsMade: number;
}

type Planned = Turn & { records: TickRecord[]; plan: TickPlan };

/** The ticks that have come since the schedule's cursor. Those of a pause are only counted. */
export function ticksDue({ policy, nextAt, pause, retiredAt }: StoredSchedule, now: number): DueTicks | null {
  if (nextAt > now || retiredAt !== null) return null;
  return dueTicks(policy.cadence, nextAt, now, pause ? 0 : policy.catchUp === "all" ? MAX_PENDING : 1);
}

export function tickJob({ name, job }: Schedule, at: number, runAt = at): NewJob & { tick: JobTick } {
  const unkeyed = { key: null, keepKeyMs: null, replace: false, afterId: null };
  return { ...job, ...unkeyed, uuid: randomUUID(), runAt, delayMs: 0, tick: { schedule: name, at: isoTime(at) } };
}

/** Makes and withdraws jobs, records ticks and misses, and moves the cursors, all in the caller's transaction. */
export function* advanceSchedules(dialect: Dialect, turns: readonly Turn[], now: number): Work<Advanced[]> {
  const planned = yield* planTurns(turns, now);
  yield* withdrawJobs(planned.flatMap(({ plan }) => plan.withdrawn));

  const wanted = planned.flatMap((turn) =>
    turn.plan.ticks.filter((tick) => tick.state === "enqueued" && tick.jobId === null).map((tick) => ({ turn, tick })),
  );
  const jobs = wanted.map(({ turn, tick }) => tickJob(turn.schedule, tick.at, placeInQueue(turn, tick)));
  const ids = yield* addTickJobs(dialect, jobs);
  for (const [index, { tick }] of wanted.entries()) tick.jobId = ids[index] as string;

  yield* saveTicks(planned);
  yield* noteMisses(planned.flatMap(missOf));
  const advanced = planned.map((turn) => ({
    schedule: movedOn(turn),
    ticks: turn.plan.ticks,
    jobsMade: wanted.filter((each) => each.turn === turn).length,
  }));
  const schedules = advanced.map(({ schedule }) => schedule);
  yield* saveCursors(schedules);
  const round = (schedule?: StoredSchedule) => Math.floor((schedule?.totals.recorded ?? 0) / PRUNE_EVERY);
  const grown = schedules.filter((schedule, index) => round(schedule) > round(turns[index]?.schedule));
  yield* pruneTicks(
    grown.map(({ name }) => name),
    TICKS_KEPT,
  );
  return advanced;
}

export function* advanceSchedule(dialect: Dialect, turn: Turn, now: number): Work<Advanced> {
  return (yield* advanceSchedules(dialect, [turn], now))[0] as Advanced;
}

/** Records what was missed up to now, and makes no job for it. The caller saves the pause or the retirement. */
export function* stopSchedule(
  dialect: Dialect,
  schedule: StoredSchedule,
  stop: Partial<Pick<StoredSchedule, "pause" | "retiredAt">>,
  now: number,
): Work<void> {
  const stopsNow = schedule.pause === null && schedule.retiredAt === null;
  const due = stopsNow ? ticksDueIfReadable(schedule, now) : null;
  yield* advanceSchedule(dialect, { schedule: { ...schedule, ...stop }, due, stopsNow }, now);
}

function ticksDueIfReadable(schedule: StoredSchedule, now: number): DueTicks | null {
  try {
    return ticksDue(schedule, now);
  } catch {
    // Such as a zone that only a newer Node knows. Watchdogs log that, and it must not keep the schedule from stopping.
    return null;
  }
}

function* planTurns(turns: readonly Turn[], now: number): Work<Planned[]> {
  const recordsOf = yield* readOpenTicks(turns.map(({ schedule }) => schedule.name));
  const delayed = ({ schedule: { name, policy }, due }: Turn) =>
    recordsOf(name).some(
      ({ current: { state, at, startedAt } }) =>
        (state === "enqueued" && due !== null && policy.overlap !== "allow") ||
        (state !== "skipped" && (startedAt === null || startedAt > at + policy.graceMs)),
    );
  // While every job starts in time and ends before the next tick, nobody asks what holds one.
  const conditions: Conditions | null = turns.some(delayed)
    ? { now, rules: yield* readLimitRules(), handlers: yield* listHandlers(), load: yield* readLoad() }
    : null;

  const planOne = (turn: Turn, claimed: ReadonlySet<string>): Planned => {
    const { name, policy, job, pause, retiredAt } = turn.schedule;
    const records = recordsOf(name);
    const plan = planTicks({
      policy,
      open: records.map((record) => record.current),
      due: turn.due,
      manual: turn.manual ?? false,
      stopped: retiredAt === null ? pause && "schedule-paused" : "schedule-retired",
      stopsNow: turn.stopsNow ?? false,
      obstacle: conditions && delayed(turn) ? obstacleTo(job, conditions) : NO_OBSTACLE,
      claimed,
      now,
    });
    return { ...turn, records, plan };
  };

  const drafts = turns.map((turn) => planOne(turn, new Set()));
  const locked = yield* lockUnstarted(drafts.flatMap(({ plan }) => plan.withdrawn));
  return drafts.map((draft) => {
    if (draft.plan.withdrawn.every((id) => locked.has(id))) return draft;
    const unfinished = draft.records.flatMap(({ current }) => (current.state === "enqueued" && current.jobId) || []);
    return planOne(draft, new Set(unfinished.filter((id) => !locked.has(id))));
  });
}

/** A job takes the place of the one that it replaces. At the back of a long queue each time, none would ever run. */
function placeInQueue({ records, plan }: Planned, tick: Tick): number {
  const replaced = records.filter(({ current }) => current.jobId !== null && plan.withdrawn.includes(current.jobId));
  return Math.min(tick.at, ...replaced.map((record) => record.jobRunAt ?? tick.at));
}

function* saveTicks(planned: readonly Planned[]): Work<void> {
  const goneIds: string[] = [];
  const added: (Tick & { schedule: string })[] = [];
  for (const { schedule, records, plan } of planned) {
    const before = new Map(records.map(({ stored }) => [JSON.stringify(stored), stored.id as string]));
    for (const tick of plan.ticks) {
      if (!before.delete(JSON.stringify(tick))) added.push({ ...tick, schedule: schedule.name });
    }
    goneIds.push(...before.values());
  }
  yield* replaceTicks(goneIds, added);
}

function missOf({ schedule, plan: { misses } }: Planned): Omit<Miss, "subject">[] {
  const [first, last] = [misses[0], misses.at(-1)];
  if (!first || !last?.missed) return [];
  const jobId = last.state === "skipped" ? null : last.jobId;
  const latest = { tickAt: last.lastAt, cause: last.missed, jobId };
  return [{ schedule: schedule.name, job: schedule.job.name, fresh: countOf(misses), freshAt: first.at, ...latest }];
}

function movedOn({ schedule, due, manual, plan }: Planned): StoredSchedule {
  const totals = withSuccesses(schedule.totals, plan.ticks);
  totals.recorded += (due?.recent.length ?? 0) + (due?.earlier ? 1 : 0) + (manual ? 1 : 0);
  totals.skipped += plan.skipped;
  totals.missed += countOf(plan.misses);
  return { ...schedule, totals, nextAt: due?.nextAt ?? schedule.nextAt };
}

function countOf(ticks: readonly Tick[]): number {
  return ticks.reduce((total, tick) => total + tick.count, 0);
}
