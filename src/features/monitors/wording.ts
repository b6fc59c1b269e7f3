import type { TroubleCause } from "../../admin/inspect/status-parts.js";
import type { Tally } from "../../alerts/incident.js";
import { formatMoment, type IncidentDetails, noDetails } from "../../alerts/message.js";
import { describeCadence } from "../../base/cadence.js";
import { formatDuration } from "../../base/duration.js";
import { command } from "../../base/phrases.js";
import type { MonitorPolicy } from "./options.js";
import { tailOf } from "./ping.js";
import { type CheckGap, gapDuring, type MonitorState, type Trouble, unendedRuns } from "./policy.js";

/** An alert cuts an error at its end, and the end of an output is what matters. This leaves room for that cut. */
const TAIL_CHARS = 450;

const remedies: Record<TroubleCause, string> = {
  "never-pinged": "Check that the work is set up to run, and that it pings this monitor.",
  late: "Check that its scheduler and its machine are up, and that its pings get through.",
  failed: "Mend the cause, and run it again if that is safe.",
  "run-too-long": "Check whether the run hangs or was killed. If it only needs more time, raise finishWithin.",
};

export function remedyForTrouble(cause: TroubleCause): string {
  return remedies[cause];
}

/** Follows the monitor's name: "db-backup failed with exit status 2 at 09:02 UTC." */
export function describeTrouble(
  trouble: Trouble,
  policy: MonitorPolicy,
  now: number,
  gaps: readonly CheckGap[] = [],
): string {
  const gap = trouble.cause !== "failed" && gapDuring(gaps, trouble.since ?? trouble.at, trouble.at);
  if (!gap) return describeCause(trouble, policy, now);
  const since = formatMoment(gap.since, now);
  const when = gap.until === null ? `since ${since}` : `from ${since} to ${formatMoment(gap.until, now)}`;
  return (
    `${describeCause(trouble, policy, now)} The work may be fine: no watchdog made a check ${when}, ` +
    "and while jobwarden or its database is down, pings cannot be received."
  );
}

/** A sentence to append, or nothing. `starts` are oldest first. */
export function describeUnended(starts: readonly number[], now: number): string {
  const last = starts.at(-1);
  if (last === undefined) return "";
  const which = starts.length === 1 ? "The run that started" : `${starts.length} runs, the last of which started`;
  return ` ${which} at ${formatMoment(last, now)}${starts.length === 1 ? "" : ","} never ended, and may still hang.`;
}

function describeCause(trouble: Trouble, policy: MonitorPolicy, now: number): string {
  const since = formatMoment(trouble.since ?? trouble.at, now);
  const step = trouble.step === null ? "" : ` in the step "${trouble.step}"`;
  const due = `A run was due at ${since} (${describeCadence(policy.cadence)}, grace ${formatDuration(policy.graceMs)}).`;
  switch (trouble.cause) {
    case "never-pinged":
      return `has never pinged. ${due}`;
    case "late":
      return `is late. ${due}`;
    case "failed":
      return `failed${statusOf(trouble)}${step} at ${formatMoment(trouble.at, now)}.`;
    case "run-too-long":
      return `ran too long${step}. It started at ${since} and did not finish within ${formatDuration(policy.finishWithinMs)}.`;
  }
}

function statusOf({ exitStatus }: Trouble): string {
  return exitStatus === null ? "" : ` with exit status ${exitStatus}`;
}

/** Null for a monitor that has had no trouble. */
export function describeDownMonitor(
  {
    name,
    policy,
    state,
    gaps,
  }: { name: string; policy: MonitorPolicy; state: MonitorState; gaps?: readonly CheckGap[] },
  tally: Tally,
  now: number,
): IncidentDetails | null {
  const { lastTrouble: trouble, lastFailure, lastSuccessAt } = state;
  const downSince = state.retired?.downSince ?? state.downSince;
  if (!trouble) return null;
  // A miss that follows a failure must not hide what the failure said.
  const failure = lastFailure && lastFailure.at >= tally.firstAt ? lastFailure : null;
  const earlier =
    failure && trouble.cause !== "failed" ? ` Before that it ${describeTrouble(failure, policy, now)}` : "";
  const lastSuccess = lastSuccessAt === null ? "" : ` Last success: ${formatMoment(lastSuccessAt, now)}.`;
  const label = failure ? `failed${statusOf(failure)}` : trouble.cause.replaceAll("-", " ");
  const said = failure && (failure.error ?? (failure.body && tailOf(failure.body, TAIL_CHARS)));
  return {
    ...noDetails,
    summary:
      `${name} ${describeTrouble(trouble, policy, now, gaps)}${earlier}` +
      (downSince === null ? " It has succeeded since." : lastSuccess),
    severity: "error",
    feature: policy.feature,
    topError: failure?.error ? `${label}: ${failure.error}` : label,
    lastError: said,
    step: trouble.step ?? failure?.step ?? null,
    owner: policy.owner,
    firstAction:
      policy.firstAction ?? `${remedies[trouble.cause]} Its recent runs: ${command("monitors", "show", name)}`,
    systemAction: "Nothing, since this work runs outside jobwarden. Its next success closes the incident.",
  };
}

/** Keeps the errors of `before`, so that the last message also says what it was about. */
export function describeMonitorEnd(name: string, before: IncidentDetails, state: MonitorState | null): IncidentDetails {
  if (state?.retired?.downSince) {
    return {
      ...before,
      summary: `${name}: closed without a success. The monitor left the config and was retired, so nothing watches this work.`,
      firstAction: "If it should still be watched, start a worker or watchdog that has it in its config.",
      systemAction: "Closed the incident. Pings of this monitor are refused.",
    };
  }
  const succeeded = state?.lastTrouble && (state.lastSuccessAt ?? 0) >= state.lastTrouble.at;
  const how = succeeded ? "It has succeeded again." : `The monitor was ${state?.lastTrouble ? "paused" : "removed"}.`;
  const starts = state ? unendedRuns(state).map((run) => run.startedAt) : [];
  const unended = describeUnended(starts, state?.lastPingAt ?? 0);
  return {
    ...before,
    summary: `${name}: resolved. ${how}${unended}`,
    firstAction: unended ? "Check whether that run still hangs, and end it if so." : "Nothing to do.",
    systemAction: "Closed the incident. The next failure or miss opens a new one.",
  };
}
