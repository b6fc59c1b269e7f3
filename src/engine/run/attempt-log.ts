import { formatDuration } from "../../base/duration.js";
import type { Logger } from "../../base/logger.js";
import { redactFields } from "../../base/secrets/redact-fields.js";
import { scrub } from "../../base/secrets/scrub.js";
import { causeLabel } from "../job/failure.js";
import type { JobError } from "../job/job-error.js";
import { shownMeta } from "../job/meta.js";
import type { Refs } from "../job/new-job.js";
import { shownRefs } from "../job/refs.js";
import type { Ending } from "../settle/ending.js";

const phrases: Record<string, string> = {
  "timed-out": "timed out",
  lost: "was lost",
  interrupted: "was handed back",
  unstarted: "was handed back unstarted",
  cancelled: "was cancelled",
  suspended: "suspended the job",
  dismissed: "dismissed the job",
  fenced: "stopped, having been cancelled or taken over,",
};

export interface LoggedAttempt {
  id: string;
  name: string;
  queue: string;
  worker: string;
  number: number;
  refs: string | null;
  /** As it is stored. */
  meta?: string;
}

interface AttemptSummary {
  startedAt: number;
  endedAt: number;
  /** `fenced` when something else had ended the attempt before its own outcome could be recorded. */
  outcome: string;
  error: JobError | null;
  next: Ending["next"] | null;
}

/** Hears of each attempt whose end this process has recorded. It must not throw. */
export type AttemptObserver = (attempt: LoggedAttempt, end: Pick<AttemptSummary, "outcome" | "error" | "next">) => void;

export function loggedRefs(refs: string | null): Refs {
  return Object.fromEntries(Object.entries(shownRefs(refs)).map(([name, value]) => [name, scrub(value)]));
}

/** The fields of every line about an attempt. Never its input. */
export function attemptFields(attempt: LoggedAttempt): object {
  const { id: jobId, name: jobName, queue, worker, number } = attempt;
  const fields = { jobId, jobName, queue, worker, attempt: number, refs: loggedRefs(attempt.refs) };
  return attempt.meta ? { ...fields, meta: redactFields(shownMeta(attempt.meta)) } : fields;
}

/** The one line that each attempt gets. */
export function logAttempt(logger: Logger, attempt: LoggedAttempt, summary: AttemptSummary): void {
  const { startedAt, endedAt, outcome, error, next } = summary;
  const durationMs = Math.max(0, Math.round(endedAt - startedAt));
  const fields = {
    ...attemptFields(attempt),
    startedAt: new Date(startedAt).toISOString(),
    endedAt: new Date(endedAt).toISOString(),
    durationMs,
    outcome,
    ...(error && {
      error: { kind: error.kind, class: error.class, type: error.type, message: error.message, step: error.step },
    }),
    ...(next?.state === "queued" && !next.suspended && { nextRunAt: new Date(next.runAt).toISOString() }),
    ...(next?.state === "dead" && { deadReason: next.deadReason }),
  };
  const level = next?.state === "dead" ? "error" : error || outcome === "fenced" ? "warn" : "info";
  const step = error?.step ? ` at "${error.step}"` : "";
  const cause = error ? ` ${causeLabel(error)}${step}: ${error.message}` : "";
  const what = `${attempt.name} ${attempt.id}: attempt ${attempt.number} ${phrases[outcome] ?? outcome}`;
  logger[level](fields, `${what} after ${formatDuration(durationMs)}${describeNext(summary)}.${cause}`);
}

function describeNext({ next, endedAt, outcome }: AttemptSummary): string {
  if (next?.state === "dead") return `; it is now a dead letter (${next.deadReason})`;
  if (next?.state !== "queued" || next.suspended || outcome === "interrupted" || outcome === "unstarted") return "";
  return `; next in ${formatDuration(Math.max(0, Math.round(next.runAt - endedAt)))}`;
}
