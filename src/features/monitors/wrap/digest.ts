import type { MonitorPolicy } from "../options.js";
import { hasCron, runsLeft, UNENDED_KEPT_MS, withRun } from "../ping-policy.js";
import { advance, dueAfterRun, endsWithRun, recoversAt, resumed, troubled } from "../policy.js";
import { type MonitorEvent, type MonitorState, type Moved, NO_REPORT, type PingReport } from "../state.js";

/** The calls that ended in one way, with the last of them. */
export interface Ends {
  count: number;
  firstAt: number;
  at: number;
  startedAt: number;
  rid: string;
  report: PingReport;
}

/** What a wrapped handler has done since its last report. Its size does not grow with the number of calls. */
export interface Digest {
  /** The first and the last start or end. */
  firstAt: number;
  lastAt: number;
  lastStartAt: number | null;
  /** Calls that have begun and are still under way. */
  opened: { rid: string; startedAt: number }[];
  /** Calls that an earlier digest has opened, and that have ended. */
  closed: string[];
  successes: Ends | null;
  failures: Ends | null;
  /** The last call to end has succeeded. */
  endedWell: boolean;
}

/** The same with each time on another clock. */
export function onClock(digest: Digest, convert: (time: number) => number): Digest {
  const moved = (ends: Ends | null) =>
    ends && { ...ends, firstAt: convert(ends.firstAt), at: convert(ends.at), startedAt: convert(ends.startedAt) };
  return {
    ...digest,
    firstAt: convert(digest.firstAt),
    lastAt: convert(digest.lastAt),
    lastStartAt: digest.lastStartAt === null ? null : convert(digest.lastStartAt),
    opened: digest.opened.map(({ rid, startedAt }) => ({ rid, startedAt: convert(startedAt) })),
    successes: moved(digest.successes),
    failures: moved(digest.failures),
  };
}

/** Time passes only up to the digest's beginning, so a report that comes late makes no misses of runs that took place. */
export function applyDigest(
  before: MonitorState,
  policy: MonitorPolicy,
  digest: Digest,
  recoverAfterMs: number,
): Moved {
  const { successes, failures, lastAt } = digest;
  const lapsed = advance(before, policy, digest.firstAt);
  let state: MonitorState = { ...lapsed.state, recoverAfterMs, lastPingAt: Math.max(before.lastPingAt ?? 0, lastAt) };
  const endedAt = (digest.endedWell ? successes : failures)?.at;
  if (state.pause && endedAt !== undefined && endedAt >= state.pause.since && endsWithRun(state.pause, endedAt)) {
    state = resumed(state, policy, endedAt);
  }
  state = withRuns(state, policy, digest);
  if (failures) state = withFailures(state, failures);
  if (successes) state = withSuccess(state, successes.at, digest.endedWell);
  return { state, events: [...lapsed.events, ...eventsOf(digest)] };
}

function withRuns(state: MonitorState, policy: MonitorPolicy, digest: Digest): MonitorState {
  const { opened, closed, lastAt, lastStartAt } = digest;
  // With no deadline, nothing else would end the runs of a process that was killed.
  const oldest = policy.finishWithinMs === null ? lastAt - UNENDED_KEPT_MS : 0;
  let openRuns = state.openRuns.filter(({ rid, startedAt }) => !closed.includes(rid ?? "") && startedAt >= oldest);
  if (digest.successes || digest.failures) openRuns = runsLeft(openRuns, [], lastAt);
  for (const run of opened) {
    if (openRuns.some(({ rid }) => rid === run.rid)) continue;
    openRuns = withRun(openRuns, { ...run, step: null, overran: false }, policy);
  }
  // The end of a long run must not answer for the next time of `cron`.
  const ranAt = hasCron(policy) ? lastStartAt : lastAt;
  const dueAt = ranAt === null ? null : dueAfterRun(policy, ranAt);
  return { ...state, openRuns, dueAt: dueAt === null ? state.dueAt : Math.max(dueAt, state.dueAt ?? 0) };
}

function withFailures(state: MonitorState, { count, firstAt, at, startedAt, report }: Ends): MonitorState {
  const own = { ...report, cause: "failed", at, since: startedAt } as const;
  // Another process may have reported a later one.
  const failure = state.lastFailure && state.lastFailure.at > at ? state.lastFailure : own;
  if (state.pause) return { ...state, lastFailure: failure };
  const { news, ...down } = troubled({ ...state, downSince: state.downSince ?? firstAt }, failure);
  return {
    ...down,
    news: news && { ...news, count: news.count + count - 1, firstAt: Math.min(news.firstAt, firstAt) },
  };
}

function withSuccess(before: MonitorState, at: number, endedWell: boolean): MonitorState {
  const state = { ...before, lastSuccessAt: Math.max(before.lastSuccessAt ?? 0, at) };
  if (!endedWell || at < (state.lastFailure?.at ?? 0)) return state;
  const recovering = { ...state, recovering: true };
  return recoversAt(recovering) <= at ? { ...recovering, downSince: null } : recovering;
}

/** One line of each kind, so that a busy handler does not fill the history with one report. */
function eventsOf({ opened, successes, failures, endedWell }: Digest): MonitorEvent[] {
  const ended = (kind: "success" | "fail", ends: Ends | null): MonitorEvent[] =>
    ends ? [{ ...ends.report, kind, at: ends.at, rid: ends.rid, startedAt: ends.startedAt }] : [];
  const [good, bad] = [ended("success", successes), ended("fail", failures)];
  const starts = opened
    .slice(-1)
    .map(({ rid, startedAt }): MonitorEvent => ({ ...NO_REPORT, kind: "start", at: startedAt, rid, startedAt: null }));
  return [...(endedWell ? [...bad, ...good] : [...good, ...bad]), ...starts].sort((a, b) => a.at - b.at);
}
