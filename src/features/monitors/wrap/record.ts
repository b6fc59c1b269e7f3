import { databaseTime, type Work } from "../../../db/work.js";
import { type MonitorPolicy, type MonitorSettings, readMonitor } from "../options.js";
import { isOutdated, MAX_CREATED, OVERFLOW } from "../ping.js";
import { CONFIG, defineMonitor, ownMonitors } from "../publish.js";
import {
  countCreatedByPings,
  hasFailureOnRecord,
  lockMonitor,
  lockMonitorList,
  type Monitor,
  saveMonitor,
} from "../queries.js";
import { readReport } from "../report.js";
import { applyDigest, type Digest, type Ends, onClock } from "./digest.js";

const WRAP = { actor: "wrap", reason: null };

export interface Report {
  name: string;
  /** Null only adds the monitor. */
  digest: Digest | null;
  recoverAfterMs: number;
  /** The clock of the digest's times. */
  now(): number;
}

export interface Recorded {
  policy: MonitorPolicy;
  /** It was not down before. */
  wentDown: boolean;
}

/** Undefined if there is no such monitor, or no longer. */
export function* recordIfKnown(report: Report): Work<Recorded | undefined> {
  const monitor = yield* lockMonitor({ name: report.name });
  return monitor?.retiredAt === null ? yield* record(monitor, report) : undefined;
}

/** A config wins over `policy`, and that over what is stored. */
export function* defineAndRecord(
  report: Report,
  policy: MonitorPolicy | null,
  settings: MonitorSettings,
): Work<Recorded> {
  yield* lockMonitorList();
  return yield* record(yield* monitorFor(report.name, policy, settings), report);
}

function* monitorFor(name: string, policy: MonitorPolicy | null, settings: MonitorSettings): Work<Monitor> {
  const found = yield* lockMonitor({ name });
  const stored = found?.retiredAt === null ? found : undefined;
  const now = yield* databaseTime();
  const own = ownMonitors(settings).find((each) => each.name === name);
  if (own && (!stored || (yield* isOutdated(stored, settings)))) return yield* defineMonitor(own, CONFIG, now);
  if (stored && (own || !policy || stored.source === "config")) return stored;
  if (policy) return yield* defineMonitor({ name, policy, uuid: null, source: "library" }, WRAP, now);
  if (name !== OVERFLOW && (yield* countCreatedByPings()) >= MAX_CREATED)
    return yield* monitorFor(OVERFLOW, null, settings);
  return yield* defineMonitor({ ...readMonitor({ every: "never" }, name), name, source: "ping" }, WRAP, now);
}

function* record(monitor: Monitor, { name, digest, recoverAfterMs, now }: Report): Work<Recorded> {
  const { policy } = monitor;
  if (!digest) return { policy, wentDown: false };
  // The answer to an earlier try may have been lost after its commit.
  if (digest.failures && (yield* hasFailureOnRecord(monitor.name, digest.failures.rid)))
    return { policy, wentDown: true };
  const offsetMs = (yield* databaseTime()) - now();
  const step = monitor.name === name ? null : name;
  const scrubbed = (ends: Ends | null) =>
    ends && { ...ends, report: readReport({ ...ends.report, step }, [monitor.uuid]) };
  const told = { ...digest, successes: scrubbed(digest.successes), failures: scrubbed(digest.failures) };
  const dated = onClock(told, (time) => Math.round(time + offsetMs));
  const { state, events } = applyDigest(monitor.state, policy, dated, recoverAfterMs);
  yield* saveMonitor({ ...monitor, state }, events);
  return { policy, wentDown: monitor.state.downSince === null && digest.failures !== null };
}
