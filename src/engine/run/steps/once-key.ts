import type { StoredValue } from "../../../base/values/stored-value.js";
import { ERASED } from "../../job/refs.js";

/** Ends a step's name that is on record masked. It differs from job to job. */
export const NAME_TAG = / #[0-9a-f]{12}$/;

export interface Reservation {
  jobId: string;
  step: string;
  atMostOnce: boolean;
  /** Set once the step has finished. */
  value: StoredValue | null;
  /** `running` only while the very attempt that reserved the key still holds its job. */
  holder: "running" | "unfinished" | "dead" | "gone";
}

export type OnceKeyAnswer =
  | { action: "run" }
  | { action: "reuse"; value: StoredValue }
  /** Another job is at this step right now. */
  | { action: "wait" }
  /** Another job may have done the step, and waits for a person to say. */
  | { action: "wait-for-review"; jobId: string }
  /** Another job may have done the step, and nobody will say: this one takes over the doubt. */
  | { action: "review"; jobId: string }
  /** A step of another name has used the key, so its result says nothing about this one. */
  | { action: "taken"; jobId: string; step: string };

/** `names` are those that the asking step has and had. */
export function judgeOnceKey(reservation: Reservation, askingJobId: string, names: readonly string[]): OnceKeyAnswer {
  const answer = judgeReservation(reservation, askingJobId);
  const { jobId, step } = reservation;
  const untagged = (name: string) => name.replace(NAME_TAG, "");
  const sameStep = step === ERASED || names.some((name) => untagged(name) === untagged(step));
  return sameStep || answer.action === "run" || answer.action === "wait" ? answer : { action: "taken", jobId, step };
}

function judgeReservation(reservation: Reservation, askingJobId: string): OnceKeyAnswer {
  const { jobId, value, holder } = reservation;
  if (value) return { action: "reuse", value };
  if (jobId === askingJobId) return { action: "run" };
  if (holder === "running") return { action: "wait" };
  if (!reservation.atMostOnce) return { action: "run" };
  return { action: holder === "gone" ? "review" : "wait-for-review", jobId };
}
