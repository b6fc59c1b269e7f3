import { isoTime } from "../../base/phrases.js";
import type { FinishedState, JobTick, RunningTick } from "../../engine/job/job-view.js";
import type { TickSpan } from "./due-ticks.js";
import type { SchedulePolicy, ScheduleTotals } from "./schedule.js";

/** Why a tick did not run, or not in time. */
export type TickCause =
  | "nothing-running"
  | "no-worker"
  | "queue-paused"
  | "window-closed"
  | "breaker-open"
  | "busy"
  | "overlap"
  | "schedule-paused"
  | "schedule-retired"
  | "unfinished"
  | "failed";

/** One tick, or several in a row that were skipped alike. */
export interface Tick extends TickSpan {
  /** Null until it is stored. */
  id: string | null;
  /** A person asked for it. It has no deadline, and no policy drops it. */
  manual: boolean;
  /** One that is `waiting` for the previous run has no job yet, so no claim has to pass over it. */
  state: "waiting" | "enqueued" | "ended" | "skipped";
  jobId: string | null;
  /** Of its job's first attempt. */
  startedAt: number | null;
  endedAt: number | null;
  outcome: FinishedState | null;
  skipped: TickCause | null;
  missed: TickCause | null;
  /** Its next deadline. Null once it has met them all or missed one. */
  checkAt: number | null;
}

export function newTick(span: TickSpan, manual = false): Tick {
  const unset = { id: null, jobId: null, startedAt: null, endedAt: null, outcome: null, skipped: null, missed: null };
  return { ...span, ...unset, manual, state: "waiting", checkAt: manual ? null : span.at };
}

export function onlyTick(at: number): TickSpan {
  return { at, lastAt: at, count: 1, atLeast: false };
}

/** A handler that dismisses its job has reached an expected end. */
function isDone({ outcome }: Tick): boolean {
  return outcome === "succeeded" || outcome === "dismissed";
}

/** True if its job has started and not ended. One that waits for a retry is still going. */
export function isGoing({ state, startedAt }: Tick): boolean {
  return state === "enqueued" && startedAt !== null;
}

export function withSuccesses(totals: ScheduleTotals, ticks: readonly Tick[]): ScheduleTotals {
  let { lastSuccessAt, doneTickAt, succeededTickAt } = totals;
  for (const tick of ticks) {
    if (tick.outcome === "succeeded") {
      lastSuccessAt = Math.max(lastSuccessAt ?? 0, tick.endedAt ?? 0);
      succeededTickAt = Math.max(succeededTickAt ?? 0, tick.at);
    }
    if (isDone(tick)) doneTickAt = Math.max(doneTickAt ?? 0, tick.at);
  }
  return { ...totals, lastSuccessAt, doneTickAt, succeededTickAt };
}

/** `succeededAt` is the schedule's latest tick that succeeded. One that is later than this tick has covered its time. */
export function runningTick({ schedule, at }: JobTick, succeededAt: number | null): RunningTick {
  return { schedule, at, since: succeededAt === null ? null : isoTime(Math.min(succeededAt, Date.parse(at))) };
}

/** A deadline that a tick has not met so far. */
export interface Deadline {
  at: number;
  of: "start" | "finish";
}

/** `starts` are those of the schedule's runs: one that starts within a skipped tick's grace stands in for it. */
export function openDeadline(tick: Tick, policy: SchedulePolicy, starts: readonly number[]): Deadline | null {
  const start: Deadline = { at: tick.at + policy.graceMs, of: "start" };
  if (tick.state === "skipped") return starts.some((at) => at >= tick.at && at <= start.at) ? null : start;
  // A job that a person has cancelled is not expected any more.
  const excusedBy = (time: number) => (isDone(tick) || tick.outcome === "cancelled") && (tick.endedAt ?? 0) <= time;
  if (tick.state === "ended" && tick.outcome === null) return null;
  if (tick.startedAt === null || tick.startedAt > start.at) return excusedBy(start.at) ? null : start;
  if (policy.finishWithinMs === null) return null;
  const at = tick.at + policy.finishWithinMs;
  return excusedBy(at) ? null : { at, of: "finish" };
}

/** Each finishes the sentence "It was skipped or missed because …". */
export const causePhrases: Record<TickCause, string> = {
  "nothing-running": "nothing was running (no worker and no watchdog)",
  "no-worker": "no worker took the job",
  "queue-paused": "its queue or job type was paused",
  "window-closed": "its queue was outside its window",
  "breaker-open": "its job's breaker was open",
  busy: "the workers were busy or at a limit",
  overlap: "the previous run was still going",
  "schedule-paused": "the schedule was paused",
  "schedule-retired": "the schedule had left the config",
  unfinished: "the job had started, but not succeeded within finishWithin",
  failed: "the job became a dead letter",
};
