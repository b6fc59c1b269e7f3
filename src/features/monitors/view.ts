import type { MonitorSource, MonitorView } from "../../admin/inspect/status-parts.js";
import { isoTime, isoTimeOrNull } from "../../base/phrases.js";
import type { MonitorOrigin, MonitorPolicy } from "./options.js";
import type { CheckGap } from "./policy.js";
import { advance, type MonitorEvent, type MonitorState, type PingReport, unendedRuns } from "./policy.js";
import { describeTrouble } from "./wording.js";

export interface Monitor {
  name: string;
  uuid: string;
  source: MonitorSource;
  policy: MonitorPolicy;
  state: MonitorState;
  /** Set for one from a config, like `origin`: when a process last started with it. */
  declaredAt: number | null;
  origin: MonitorOrigin | null;
  /** One that has left its config keeps its row, so that a rollback brings back its uuid and its history. */
  retiredAt: number | null;
  /** Read only where a trouble is told. */
  gaps?: readonly CheckGap[];
}

export interface MonitorRun {
  /** `overran`: it started and did not end in time. */
  outcome: "running" | "succeeded" | "failed" | "missed" | "overran";
  /** When it ended or ran out of time; for a miss, when it was due; while running, when it started. */
  at: string;
  durationMs: number | null;
  rid: string | null;
  exitStatus: number | null;
  step: string | null;
  error: string | null;
}

export interface MonitorPing extends PingReport {
  kind: "start" | "success" | "fail" | "log";
  at: string;
  rid: string | null;
}

/** A monitor with its recent runs and pings. */
export interface MonitorDetails extends MonitorView {
  /** Only when asked for. Whoever has it can ping. */
  uuid?: string;
  /** Newest first, like `pings`. */
  runs: MonitorRun[];
  pings: MonitorPing[];
}

export function monitorView({ name, source, policy, state: stored, gaps }: Monitor, now: number): MonitorView {
  const { state } = advance(stored, policy, now);
  const { downSince, lastTrouble: trouble, pause } = state;
  return {
    name,
    state: standingOf(state, now),
    source,
    ...policy,
    lastPingAt: isoTimeOrNull(state.lastPingAt),
    lastSuccessAt: isoTimeOrNull(state.lastSuccessAt),
    nextDueAt: pause ? null : isoTime(state.dueAt),
    running: state.openRuns.filter((run) => !run.overran).length,
    unended: unendedRuns(state).map(({ rid, startedAt }) => ({ rid, startedAt: isoTime(startedAt) })),
    down:
      downSince === null || trouble === null
        ? null
        : {
            since: isoTime(downSince),
            cause: trouble.cause,
            summary: describeTrouble(trouble, policy, now, gaps),
            step: trouble.step,
          },
    pause: pause && {
      since: isoTime(pause.since),
      until: isoTimeOrNull(pause.until),
      by: pause.by,
      reason: pause.reason,
    },
  };
}

function standingOf(state: MonitorState, now: number): MonitorView["state"] {
  const { pause, downSince, dueAt, lastSuccessAt, lastTrouble, lastFailure } = state;
  if (pause) return "paused";
  if (downSince !== null) return "down";
  if (now > dueAt) return "late";
  if ([lastTrouble, lastFailure].some((trouble) => trouble && trouble.at > (lastSuccessAt ?? 0))) return "unknown";
  return lastSuccessAt === null ? "new" : "up";
}

const outcomes = { success: "succeeded", fail: "failed", missed: "missed", overran: "overran" } as const;

/** `history` is newest first. */
export function monitorDetails(monitor: Monitor, history: readonly MonitorEvent[], now: number): MonitorDetails {
  const { state, events: unrecorded } = advance(monitor.state, monitor.policy, now);
  const pings: MonitorPing[] = [];
  const runs = state.openRuns
    .filter((run) => !run.overran)
    .reverse()
    .map(({ rid, startedAt, step }): MonitorRun => {
      return { outcome: "running", at: isoTime(startedAt), durationMs: null, rid, exitStatus: null, step, error: null };
    });
  const endedRids = new Set<string | null>();
  for (const { kind, at, startedAt, body, ...facts } of [...unrecorded.reverse(), ...history]) {
    if (kind !== "missed" && kind !== "overran") pings.push({ kind, at: isoTime(at), ...facts, body });
    // A run that ended after its time is listed once, with its end.
    if (kind === "start" || kind === "log" || (kind === "overran" && endedRids.has(facts.rid))) continue;
    if (facts.rid !== null) endedRids.add(facts.rid);
    const durationMs = startedAt === null || kind === "overran" ? null : at - startedAt;
    runs.push({ outcome: outcomes[kind], at: isoTime(at), durationMs, ...facts });
  }
  return { ...monitorView(monitor, now), runs, pings };
}
