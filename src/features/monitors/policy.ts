import type { TroubleCause } from "../../admin/inspect/status-parts.js";
import { addFailures, type Tally } from "../../alerts/incident.js";
import { nextAfter } from "../../base/cadence.js";
import { lastsAsLong } from "../../engine/claim/limits/holds.js";
import type { MonitorPolicy } from "./options.js";

/** What a ping says beyond its kind, scrubbed. */
export interface PingReport {
  exitStatus: number | null;
  step: string | null;
  error: string | null;
  /** The end of the ping's body. */
  body: string | null;
}

export interface Trouble extends PingReport {
  cause: TroubleCause;
  at: number;
  /** When the missed run was due, or when the run began. */
  since: number | null;
}

export interface OpenRun {
  rid: string | null;
  startedAt: number;
  /** The last step that a ping of this run has named. */
  step: string | null;
  /** It has passed its deadline, and is kept only so that a late finish finds its start. */
  overran: boolean;
  /** Set once it has overrun and another run has ended since. It is kept for a while, to say that it never ended. */
  passedAt?: number;
}

export interface MonitorPause {
  since: number;
  /** Null: until it is resumed, or a run reports its end. */
  until: number | null;
  /** With no `until`: a timed pause was asked for as well, so no run ends it before this time. */
  notBefore?: number;
  by: string;
  reason: string | null;
}

/** Plain JSON. Times are epoch milliseconds. */
export interface MonitorState {
  dueAt: number;
  lastPingAt: number | null;
  lastSuccessAt: number | null;
  /** Oldest first. */
  openRuns: OpenRun[];
  downSince: number | null;
  /** These two outlast the next success, which may come before their alert. */
  lastTrouble: Trouble | null;
  lastFailure: Trouble | null;
  /** The troubles that no incident has counted yet. */
  news: Tally | null;
  pause: MonitorPause | null;
  /** Set while it is retired, with what it gets back if it returns. */
  retired: { downSince: number | null } | null;
  /** The rate limit's bucket. */
  emptyAt: number | null;
}

/** A line of a monitor's history: a ping, or a deadline that passed. */
export interface MonitorEvent extends PingReport {
  kind: "start" | "success" | "fail" | "log" | "missed" | "overran";
  /** For a miss, when the run was due. */
  at: number;
  rid: string | null;
  startedAt: number | null;
}

export interface Moved {
  state: MonitorState;
  events: MonitorEvent[];
}

export const NO_REPORT: PingReport = { exitStatus: null, step: null, error: null, body: null };

/** After a long time with no watchdog, the misses beyond these are passed over. */
const MAX_MISSES_AT_ONCE = 20;

export function newState(policy: MonitorPolicy, now: number): MonitorState {
  return {
    dueAt: dueAfter(policy, now),
    lastPingAt: null,
    lastSuccessAt: null,
    openRuns: [],
    downSince: null,
    lastTrouble: null,
    lastFailure: null,
    news: null,
    pause: null,
    retired: null,
    emptyAt: null,
  };
}

/** A period counts from `time` itself: the work runs elsewhere, on a beat that is not known here. */
export function dueAfter({ cadence }: MonitorPolicy, time: number): number {
  return "everyMs" in cadence ? time + cadence.everyMs : nextAfter(cadence, time);
}

/** The first time at which `advance` has something to do, if no ping comes. */
export function deadlineOf({ retired, pause, dueAt, openRuns }: MonitorState, policy: MonitorPolicy): number | null {
  if (retired) return null;
  if (pause) return pause.until;
  const runDeadlines = openRuns.filter((run) => !run.overran).map((run) => run.startedAt + policy.finishWithinMs);
  return Math.min(dueAt + policy.graceMs, ...runDeadlines);
}

/** What time alone does to a monitor. Readers apply it too, so what they show is true with every watchdog down. */
export function advance(before: MonitorState, policy: MonitorPolicy, now: number): Moved {
  let state = before;
  const events: MonitorEvent[] = [];
  for (let misses = 0; ; ) {
    const at = deadlineOf(state, policy);
    if (at === null || at > now) return { state, events };
    const run = state.openRuns.find((each) => !each.overran && each.startedAt + policy.finishWithinMs === at);
    if (state.pause) {
      state = resumed(state, policy, at);
    } else if (run) {
      const { rid, startedAt, step } = run;
      const openRuns = state.openRuns.map((each) => (each === run ? { ...run, overran: true } : each));
      events.push({ ...NO_REPORT, kind: "overran", at, rid, startedAt, step });
      state = troubled({ ...state, openRuns }, { ...NO_REPORT, cause: "run-too-long", at, since: startedAt, step });
    } else {
      const { dueAt, lastPingAt } = state;
      const next = dueAfter(policy, ++misses < MAX_MISSES_AT_ONCE ? dueAt : now - policy.graceMs);
      const cause = lastPingAt === null ? "never-pinged" : "late";
      events.push({ ...NO_REPORT, kind: "missed", at: dueAt, rid: null, startedAt: null });
      state = troubled({ ...state, dueAt: next }, { ...NO_REPORT, cause, at, since: dueAt });
    }
  }
}

export function troubled(state: MonitorState, trouble: Trouble): MonitorState {
  const { at, cause } = trouble;
  const news = state.news ?? { count: 0, firstAt: at, lastAt: at, classes: [] };
  return {
    ...state,
    downSince: state.downSince ?? at,
    lastTrouble: trouble,
    lastFailure: cause === "failed" ? trouble : state.lastFailure,
    news: addFailures(news, [{ at, errorClass: cause }]),
  };
}

/** Returns the same state if the pause in force covers the one that is asked for. */
export function paused(state: MonitorState, asked: MonitorPause): MonitorState {
  const pause = state.pause ? longerPause(state.pause, asked) : asked;
  return pause === state.pause ? state : { ...state, pause, downSince: null, news: null, openRuns: [] };
}

/** A pause with no end time lasts until the next run, which may come before or after a timed one ends. So both hold. */
function longerPause(old: MonitorPause, asked: MonitorPause): MonitorPause {
  if (asked.until === null) return old.until === null ? old : { ...asked, notBefore: old.until };
  if (old.until === null) return asked.until > (old.notBefore ?? 0) ? { ...old, notBefore: asked.until } : old;
  return lastsAsLong(old.until, asked.until) ? old : asked;
}

/** Whether a run that reports its end just now ends the pause. */
export function endsWithRun(pause: MonitorPause | null, now: number): boolean {
  return pause?.until === null && now >= (pause.notBefore ?? 0);
}

/** Nothing is owed for the time of the pause. */
export function resumed(state: MonitorState, policy: MonitorPolicy, at: number): MonitorState {
  const openRuns = state.openRuns.filter((run) => run.startedAt + policy.finishWithinMs > at);
  return { ...state, pause: null, dueAt: dueAfter(policy, at), openRuns };
}

/** Its incident ends, once any trouble that is still news has been told. */
export function retired(state: MonitorState): MonitorState {
  return { ...state, retired: { downSince: state.downSince }, downSince: null };
}

/** Pings were refused meanwhile, so deadlines that have passed are void. One that was down is down again. */
export function returned(state: MonitorState, policy: MonitorPolicy, now: number): MonitorState {
  const { dueAt, openRuns, pause, lastTrouble, news } = state;
  const downSince = state.retired?.downSince ?? null;
  const lapsed = pause !== null && pause.until !== null && pause.until <= now;
  const back = {
    ...state,
    retired: null,
    downSince,
    pause: lapsed ? null : pause,
    dueAt: dueAt + policy.graceMs > now ? dueAt : dueAfter(policy, now),
    openRuns: openRuns.filter((run) => run.overran || run.startedAt + policy.finishWithinMs > now),
  };
  if (downSince === null || lastTrouble === null || news !== null) return back;
  return { ...back, news: { count: 1, firstAt: downSince, lastAt: lastTrouble.at, classes: [lastTrouble.cause] } };
}

/** The runs that overran and never ended, though a later one has. */
export function unendedRuns({ openRuns }: MonitorState): OpenRun[] {
  return openRuns.filter((run) => run.passedAt !== undefined);
}

/** A new cadence counts from now, so that a change makes no misses in the past. */
export function underNewPolicy(state: MonitorState, from: MonitorPolicy, to: MonitorPolicy, now: number): MonitorState {
  return JSON.stringify(from.cadence) === JSON.stringify(to.cadence) ? state : { ...state, dueAt: dueAfter(to, now) };
}

/** A stretch of time through which watchdogs made their checks. */
export interface CheckedSpan {
  since: number;
  checkedAt: number;
  /** With no check by then, the span is over. */
  lapsesAt: number;
}

/** A time without checks, as when the database or every process was down. */
export interface CheckGap {
  since: number;
  /** Null while it lasts. */
  until: number | null;
}

/** `spans` are oldest first. */
export function gapsBetween(spans: readonly CheckedSpan[], now: number): CheckGap[] {
  return spans.flatMap(({ checkedAt, lapsesAt }, index) => {
    const until = spans[index + 1]?.since ?? null;
    return (until ?? now) > lapsesAt ? [{ since: checkedAt, until }] : [];
  });
}

export function gapDuring(gaps: readonly CheckGap[], from: number, to: number): CheckGap | undefined {
  return gaps.findLast(({ since, until }) => since < to && (until === null || until > from));
}
