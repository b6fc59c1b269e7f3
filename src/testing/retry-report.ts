import { inspect } from "node:util";
import { counted } from "../base/phrases.js";
import type { CrashPoint } from "./faults.js";

/** One crash, and what came of it. */
interface Trial {
  /** Null for a crash after the handler has returned. */
  step: string | null;
  crash: CrashPoint;
  /** `review` says that jobwarden did not run the job again, and left it to a person. */
  verdict: "safe" | "review" | "unsafe";
  /** What `effects` gave afterwards. */
  effects: unknown;
  /** Set if the job did not end as it does without a crash. */
  failure: string | null;
}

/** What `checkRetrySafety` has found. */
export interface RetryReport {
  /** No crash changed the effects or the way that the job ends, apart from those left to a person. */
  safe: boolean;
  /** The findings for a person to read. */
  text: string;
  trials: Trial[];
}

export function reportOf(job: string, expected: unknown, trials: Trial[]): RetryReport {
  const unsafe = trials.filter(({ verdict }) => verdict === "unsafe");
  const tried = `${trials.length} ${trials.length === 1 ? "crash" : "crashes"}`;
  const lines = [
    unsafe.length === 0
      ? `"${job}" is safe to retry: ${tried} did no harm.`
      : `"${job}" is not safe to retry: ${unsafe.length} of ${tried} changed what it does.`,
    `Effects without a crash: ${show(expected)}`,
    "",
    ...trials.flatMap(describe),
  ];
  const reviews = trials.filter(({ verdict }) => verdict === "review").length;
  if (reviews > 0) lines.push("", `In ${counted(reviews, "case")} the job waits for a person, as a dead letter.`);
  const [first] = unsafe;
  if (first) lines.push("", advice(first, unsafe));
  return { safe: unsafe.length === 0, text: lines.join("\n"), trials };
}

export function show(effects: unknown): string {
  return inspect(effects, { depth: 6, breakLength: Number.POSITIVE_INFINITY, compact: true, maxArrayLength: 20 });
}

function describe({ step, crash, verdict, effects, failure }: Trial): string[] {
  const what = step === null ? "the handler" : `"${step}"`;
  const when = crash === "before-record" ? ", before its record" : " and its record";
  const head = `  ${(verdict === "unsafe" ? "UNSAFE" : verdict).padEnd(6)}  crash after ${what}${when}`;
  if (verdict !== "unsafe") return [head];
  return [head, `          effects: ${show(effects)}`, ...(failure === null ? [] : [`          ${failure}`])];
}

function advice({ step }: Trial, unsafe: readonly Trial[]): string {
  // With a step on record, or the whole handler done, a retry repeats only what no finished step covers.
  return unsafe.some((trial) => trial.step === null || trial.crash === "after-record")
    ? "Code outside a step runs again on every attempt. Move each effect into a ctx.step of its own."
    : `A step such as "${step}" runs again until its end is on record. Pass its idempotencyKey to the service, ` +
        "write through ctx.transaction, or mark it atMostOnce.";
}
