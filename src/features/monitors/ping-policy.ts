import { DAY } from "../../base/duration.js";
import { type Bucket, tokensIn } from "../../base/token-bucket.js";
import type { MonitorPolicy } from "./options.js";
import { dueAfterRun, endsWithRun, resumed, troubled } from "./policy.js";
import type { MonitorState, Moved, OpenRun, PingReport } from "./state.js";

export const pingKinds = ["success", "start", "fail", "log"] as const;

export const PING_BUCKET: Bucket = { everyMs: 1_000, capacity: 60 };

export const MAX_OPEN_RUNS = 100;

export const UNENDED_KEPT_MS = DAY;

const MAX_UNENDED = 10;

export type PingKind = (typeof pingKinds)[number];

export interface Ping {
  kind: PingKind;
  rid: string | null;
  /** As the sender measured it. */
  durationMs: number | null;
}

/** The state with the ping's token taken, or null if the ping is over the rate and may be dropped. */
export function admitPing(state: MonitorState, ping: Ping, now: number): MonitorState | null {
  if (ping.kind === "fail") return state;
  const tokens = tokensIn(PING_BUCKET, state.emptyAt, now);
  // Logs leave half of the tokens, so that a talkative run cannot crowd out the next one's start.
  const kept = ping.kind === "log" ? PING_BUCKET.capacity / 2 : 0;
  if (tokens >= kept + 1) return { ...state, emptyAt: now - (tokens - 1) * PING_BUCKET.everyMs };
  // Dropping one of these would raise or prolong a false alarm.
  const needed =
    state.downSince !== null || now >= (state.dueAt ?? Number.POSITIVE_INFINITY) || runsOf(state, ping.rid).length > 0;
  return ping.kind === "success" && needed ? state : null;
}

/** `before` must have been advanced to `now`. */
export function applyPing(
  before: MonitorState,
  policy: MonitorPolicy,
  { kind, rid, durationMs, ...report }: Ping & PingReport,
  now: number,
): Moved {
  const runs = runsOf(before, rid).filter((run) => rid !== null || !isOutdated(run, policy, now));
  const state = { ...before, lastPingAt: now };
  // The `message` in a success's body is no error.
  const event = { ...report, error: kind === "success" ? null : report.error, kind, at: now, rid, startedAt: null };

  if (kind === "log") {
    const openRuns = state.openRuns.map((run) =>
      runs.includes(run) ? { ...run, step: report.step ?? run.step } : run,
    );
    return { state: { ...state, openRuns }, events: [event] };
  }
  if (kind === "start") {
    // A client that repeats its start must not move the run's deadline.
    const repeated = rid !== null && runs.some((run) => !run.overran);
    const run = { rid, startedAt: now, step: report.step, overran: false };
    const openRuns = repeated ? state.openRuns : withRun(state.openRuns, run, policy);
    return { state: { ...state, openRuns, dueAt: dueAfterRun(policy, now) }, events: [event] };
  }

  const run = runs.at(-1);
  const startedAt = durationMs === null ? (run?.startedAt ?? null) : now - durationMs;
  const step = report.step ?? (kind === "fail" ? (run?.step ?? null) : null);
  const awake = endsWithRun(state.pause, now) ? resumed(state, policy, now) : state;
  const ended = {
    ...awake,
    openRuns: runsLeft(awake.openRuns, runs, now),
    // Its start has answered for its own time, and the end of a long run must not answer for the next.
    dueAt: run && hasCron(policy) ? awake.dueAt : dueAfterRun(policy, now),
  };
  const events = [{ ...event, rid: run?.rid ?? rid, startedAt, step }];
  if (kind === "success") return { state: { ...ended, lastSuccessAt: now, downSince: null }, events };
  const failure = { ...report, cause: "failed", at: now, since: startedAt, step } as const;
  return { state: ended.pause ? { ...ended, lastFailure: failure } : troubled(ended, failure), events };
}

/** Runs without a `rid` cannot be told apart, so a ping without one is about all of them, or else about the newest. */
function runsOf({ openRuns }: MonitorState, rid: string | null): OpenRun[] {
  if (rid !== null) return openRuns.filter((run) => run.rid === rid);
  const current = openRuns.filter((run) => run.passedAt === undefined);
  const same = current.filter((run) => run.rid === null);
  return same.length === 0 ? current.slice(-1) : same;
}

/** A run that overran has most likely died, so once another is due, a ping without a `rid` is that one's. */
function isOutdated({ overran, startedAt }: OpenRun, policy: MonitorPolicy, now: number): boolean {
  return overran && hasCron(policy) && dueAfterRun(policy, now) !== dueAfterRun(policy, startedAt);
}

export function hasCron({ cadence }: MonitorPolicy): boolean {
  return cadence !== null && "cron" in cadence;
}

/** What stays open after a ping has ended the runs `paired`. The end of a timely run is not that of one that overran. */
export function runsLeft(openRuns: readonly OpenRun[], paired: readonly OpenRun[], now: number): OpenRun[] {
  const left = openRuns.filter((run) => !paired.includes(run) || (run.overran && !paired.at(-1)?.overran));
  const unended = left
    .filter((run) => run.overran)
    .map((run) => ({ ...run, passedAt: run.passedAt ?? now }))
    .filter((run) => now - run.passedAt < UNENDED_KEPT_MS);
  return [...unended.slice(-MAX_UNENDED), ...left.filter((run) => !run.overran)];
}

/** When the list is full the oldest runs stay, because their deadlines come first. With no deadlines the newest do. */
export function withRun(openRuns: OpenRun[], run: OpenRun, policy: MonitorPolicy): OpenRun[] {
  if (policy.finishWithinMs === null) return [...openRuns, run].slice(-MAX_OPEN_RUNS);
  const kept = openRuns.length < MAX_OPEN_RUNS ? openRuns : openRuns.filter((each) => !each.overran);
  return [...kept, run].slice(0, MAX_OPEN_RUNS);
}
