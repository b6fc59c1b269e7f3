import type { Health } from "./job-view.js";

/** What is stored about a running attempt. Times are epoch milliseconds of the database's clock. */
export interface Vitals {
  leaseHolds: boolean;
  startedAt: number;
  /** The handler's last sign of life. */
  movedAt: number;
  softMs: number | null;
  progressMs: number;
  hardMs: number;
}

type Ailment = "worker-silent" | "past-hard-timeout" | "no-progress" | "past-soft-timeout";

/** The gravest thing that is wrong with a running attempt. It needs no watchdog to have looked. */
export function troubleOf(vitals: Vitals, now: number): Ailment | null {
  if (!vitals.leaseHolds) return "worker-silent";
  if (now >= vitals.startedAt + vitals.hardMs) return "past-hard-timeout";
  if (now >= vitals.movedAt + vitals.progressMs) return "no-progress";
  if (vitals.softMs !== null && now >= vitals.startedAt + vitals.softMs) return "past-soft-timeout";
  return null;
}

export function healthOf(vitals: Vitals, now: number): Health {
  const trouble = troubleOf(vitals, now);
  if (trouble === null) return "ok";
  return trouble === "past-soft-timeout" ? "slow" : "stuck";
}
