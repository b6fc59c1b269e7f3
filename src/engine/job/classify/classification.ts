import type { ErrorClass, ErrorKind } from "../job-error.js";

/** What a rule concludes about one error. The fields mean the same as in `JobError` and `Failure`. */
export interface Classification {
  kind: ErrorKind;
  class: ErrorClass;
  code: string | null;
  retryAfterMs: number | null;
  overload: boolean;
  effectUnknown: boolean;
}

/** Looks at one error, not at its causes, and returns undefined for an error it does not know. */
export type ErrorRule = (error: unknown, now: number) => Classification | undefined;

/** Doubt is the default: a rule has to say so when the other side is known not to have acted. */
export const unrecognised: Classification = {
  kind: "unknown",
  class: "other",
  code: null,
  retryAfterMs: null,
  overload: false,
  effectUnknown: true,
};

/** The other side was never reached, or it answered with a clear refusal. */
export const noEffect = { effectUnknown: false } as const;

/** It refused because it is short of connections, memory or time. */
export const overloaded = { ...noEffect, overload: true } as const;

export const throttled = transient("rate-limit", noEffect);

export function transient(errorClass: ErrorClass, details: Partial<Classification> = {}): Classification {
  return { ...unrecognised, kind: "transient", class: errorClass, ...details };
}

export function permanent(errorClass: ErrorClass, details: Partial<Classification> = {}): Classification {
  return { ...unrecognised, kind: "permanent", class: errorClass, ...details };
}

/** Builds a lookup from rows of space-separated codes that share a classification. */
export function codeTable(rows: [codes: string, match: Classification][]): ReadonlyMap<string, Classification> {
  return new Map(rows.flatMap(([codes, match]) => codes.split(" ").map((code) => [code, match] as const)));
}

/** Builds a lookup for errors that have only words. The first row that matches any of the texts wins. */
export function patternTable(rows: [pattern: RegExp, match: Classification][]) {
  return (...texts: string[]) => rows.find(([pattern]) => texts.some((text) => pattern.test(text)))?.[1];
}

export function withCode(match: Classification | undefined, code: string): Classification | undefined {
  return match && { ...match, code };
}
