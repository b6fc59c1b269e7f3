import type { StoredValue } from "./stored-value.js";

export interface Reservation {
  jobId: string;
  atMostOnce: boolean;
  /** Set once the step has finished. */
  value: StoredValue | null;
  /** `running` only while the very attempt that reserved the key still holds its job. */
  holder: "running" | "unfinished" | "dead" | "gone";
}

export type OnceVerdict =
  | { action: "run" }
  | { action: "reuse"; value: StoredValue }
  /** Another job is at this step right now. */
  | { action: "wait" }
  /** Another job may have done the step, and waits for a person to say. */
  | { action: "wait-for-review"; jobId: string }
  /** Another job may have done the step, and nobody will say: this one takes over the doubt. */
  | { action: "review"; jobId: string };

export function judgeOnceKey(reservation: Reservation, askingJobId: string): OnceVerdict {
  const { jobId, value, holder } = reservation;
  if (value) return { action: "reuse", value };
  if (jobId === askingJobId) return { action: "run" };
  if (holder === "running") return { action: "wait" };
  if (!reservation.atMostOnce) return { action: "run" };
  return { action: holder === "gone" ? "review" : "wait-for-review", jobId };
}
