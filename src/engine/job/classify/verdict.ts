import type { ErrorClass, ErrorKind } from "../job-error.js";

/** What a rule concludes about one error. The fields mean the same as in `JobError` and `Failure`. */
export interface Verdict {
  kind: ErrorKind;
  class: ErrorClass;
  code: string | null;
  retryAfterMs: number | null;
  overload: boolean;
  effectUnknown: boolean;
}

/** Looks at one error, not at its causes, and returns undefined for an error it does not know. */
export type Rule = (error: unknown, now: number) => Verdict | undefined;

/** Doubt is the default: a rule has to say so when the other side is known not to have acted. */
export const unrecognised: Verdict = {
  kind: "unknown",
  class: "other",
  code: null,
  retryAfterMs: null,
  overload: false,
  effectUnknown: true,
};

/** The other side was never reached, or it answered with a clear refusal. */
export const noEffect = { effectUnknown: false } as const;

export function transient(errorClass: ErrorClass, details: Partial<Verdict> = {}): Verdict {
  return { ...unrecognised, kind: "transient", class: errorClass, ...details };
}

export function permanent(errorClass: ErrorClass, details: Partial<Verdict> = {}): Verdict {
  return { ...unrecognised, kind: "permanent", class: errorClass, ...details };
}

/** Builds a lookup from rows of space-separated codes that share a verdict. */
export function verdictTable(rows: [codes: string, verdict: Verdict][]): ReadonlyMap<string, Verdict> {
  return new Map(rows.flatMap(([codes, verdict]) => codes.split(" ").map((code) => [code, verdict] as const)));
}

export function withCode(verdict: Verdict | undefined, code: string): Verdict | undefined {
  return verdict && { ...verdict, code };
}
