import { type Cadence, nextAfter } from "../../base/cadence.js";
import type { FinishedState } from "../../engine/job/job-view.js";
import type { SchedulePolicy } from "./options.js";

/** A cron expression's ticks can only be counted one by one. */
const MOST_COUNTED = 1_000;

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

/** A deadline that a tick has not met so far. */
export interface Deadline {
  at: number;
  of: "start" | "finish";
}

/** What outlasts the pruning of ticks. */
export interface ScheduleTotals {
  /** How many rows of ticks have been written. */
  recorded: number;
  skipped: number;
  missed: number;
  lastSuccessAt: number | null;
  /** The latest tick whose job has succeeded or dismissed itself. */
  doneTickAt: number | null;
  /** The latest tick whose job has succeeded. */
  succeededTickAt: number | null;
}

/** Ticks in a row. */
interface TickSpan {
  at: number;
  lastAt: number;
  count: number;
  /** There were too many to count, so `count` is a lower bound. */
  atLeast: boolean;
}

export interface DueTicks {
  /** The latest ones, oldest first. */
  recent: number[];
  /** Those before them. */
  earlier: TickSpan | null;
  nextAt: number;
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

export function withSuccesses<Totals extends ScheduleTotals>(totals: Totals, ticks: readonly Tick[]): Totals {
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

/** `starts` are those of the schedule's runs: one that starts within a skipped tick's grace makes up for it. */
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

/** The ticks from `cursor`, which is one, up to and with `now`. Its cost is bounded however long ago that was. */
export function dueTicks(cadence: Cadence, cursor: number, now: number, keep: number): DueTicks {
  const counted: number[] = [];
  let nextAt = cursor;
  for (; nextAt <= now && counted.length < MOST_COUNTED; nextAt = nextAfter(cadence, nextAt)) counted.push(nextAt);

  const latest: number[] = [];
  for (let by = now; nextAt <= by && latest.length <= keep; by = (latest[0] as number) - 1) {
    latest.unshift(lastTickBy(cadence, by));
  }
  const known = [...counted, ...latest];
  const hasGap = (latest[0] ?? nextAt) > nextAt;
  const total = "everyMs" in cadence && hasGap ? Math.floor((now - cursor) / cadence.everyMs) + 1 : known.length;
  const recent = known.slice(Math.max(0, known.length - keep));
  const lastAt = known.at(-recent.length - 1);
  const atLeast = hasGap && "cron" in cadence;
  return {
    recent,
    earlier: lastAt === undefined ? null : { at: cursor, lastAt, count: total - recent.length, atLeast },
    nextAt: latest.length > 0 ? nextAfter(cadence, now) : nextAt,
  };
}

/** There must be one. Ticks are at least a second apart, so a second that holds one holds no other. */
function lastTickBy(cadence: Cadence, time: number): number {
  let step = 1_000;
  while (nextAfter(cadence, time - step) > time) step *= 2;
  let before = time - step;
  while (step > 1_000) {
    step /= 2;
    if (nextAfter(cadence, before + step) <= time) before += step;
  }
  return nextAfter(cadence, before);
}
