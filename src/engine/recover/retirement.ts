import { DAY } from "../../base/duration.js";

// Whatever is retired can no longer raise an alert. So where a deploy cannot be told from a crash, or from another
// service's restart, nothing is retired.

export type Role = "worker" | "watchdog";

/** The process that last had a schedule or monitor in its config. */
export interface Predecessor {
  /** Null once its record is pruned, like `state` and `lastSeenAt`. */
  role: Role | null;
  startedAt: number;
  state: "live" | "stopped" | "lost" | null;
  lastSeenAt: number | null;
}

/** A live process whose config omits it. */
export interface Successor {
  role: Role;
  startedAt: number;
}

/** A process's record is kept for this long after its end. */
const RECORD_KEPT_MS = DAY;

function replaces({ startedAt }: Successor, { state, lastSeenAt }: Predecessor, now: number): boolean {
  if (state === "live") return false;
  return state === "stopped" || startedAt > (lastSeenAt ?? now - RECORD_KEPT_MS);
}

/** For a worker that runs the schedule's job. One that outlasts a later worker is what a rollback leaves. */
export function retiresSchedule(worker: Successor, publisher: Predecessor, now: number): boolean {
  return replaces(worker, publisher, now) && (worker.startedAt > publisher.startedAt || publisher.role === "worker");
}

/** For a process of the same service. One from before the publisher has not dropped the monitor: it never had it. */
export function retiresMonitor(process: Successor, publisher: Predecessor, now: number): boolean {
  return (
    replaces(process, publisher, now) && process.role === publisher.role && process.startedAt > publisher.startedAt
  );
}
