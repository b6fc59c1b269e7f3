import { share } from "../../base/phrases.js";
import type { JobError } from "../../engine/job/job-error.js";
import type { Attempt, JobState, JobView, Progress, Step } from "../../engine/job/job-view.js";
import { type Column, printFields, printTable, tablePrinter } from "./table.js";
import type { Span, Terminal, Tone } from "./terminal.js";
import { formatNumber, formatRefs, localTime, localZone, plainJson, relativeTime, timeBetween } from "./text.js";

const STATE_TONES: Partial<Record<JobState, Tone>> = { running: "cyan", succeeded: "green", dead: "red" };
const JSON_LINES_SHOWN = 40;
const FRAMES_SHOWN = 6;

const timingColumns: Column<Step | Attempt>[] = [
  { title: "Started", cell: ({ startedAt }) => localTime(startedAt) },
  { title: "Took", cell: ({ startedAt, endedAt }) => timeBetween(startedAt, endedAt), align: "right" },
];

export const printJobs = tablePrinter<JobView>("There are no such jobs.", [
  { title: "Id", cell: ({ id }) => id, align: "right" },
  { title: "Job", cell: ({ name }) => name },
  { title: "State", cell: stateOf },
  { title: "Attempts", cell: ({ attempts }) => String(attempts.length), align: "right" },
  { title: "When", cell: (job) => relativeTime(momentOf(job)) },
  { title: "Refs", cell: ({ refs }) => formatRefs(refs), shrinks: true },
  { title: "Detail", cell: detailOf, shrinks: true },
]);

export function printJob(terminal: Terminal, job: JobView): void {
  const heading = (text: string): void => {
    terminal.line();
    terminal.line({ text, tone: "bold" });
  };
  terminal.line({ text: `Job ${job.id}: ${job.name}`, tone: "bold" });
  printFields(terminal, {
    State: stateOf(job),
    "Dead reason": job.deadReason,
    Note: job.note,
    Queue: job.priority === 0 ? job.queue : `${job.queue}, priority ${job.priority}`,
    Key: job.key,
    Batch: job.batchId,
    Schedule: job.tick && `${job.tick.schedule}, due ${localTime(job.tick.at)}`,
    Refs: formatRefs(job.refs),
    Enqueued: fullTime(job.createdAt),
    Due: job.state === "queued" ? fullTime(job.runAt) : null,
    Ended: job.endedAt && fullTime(job.endedAt),
    Progress: job.progress && describeProgress(job.progress),
    "Last heartbeat": job.state === "running" && job.lastHeartbeatAt ? fullTime(job.lastHeartbeatAt) : null,
  });

  heading("Input");
  printJson(terminal, job.input);
  if (job.result !== null) {
    heading("Result");
    printJson(terminal, job.result);
  }
  if (job.attempts.length > 0) {
    heading("Attempts");
    printAttempts(terminal, job.attempts);
  }
  if (job.steps.length > 0) {
    heading("Steps");
    printTable(terminal, job.steps, [
      { title: "Step", cell: ({ name }) => name, shrinks: true },
      ...timingColumns,
      { title: "State", cell: (step) => stepState(step, job) },
    ]);
  }
  const error = lastError(job);
  if (error) {
    heading("Last error");
    printError(terminal, error);
  }
  if (job.audit.length > 0) heading("Changed by hand");
  for (const { at, action, by, reason } of job.audit) {
    terminal.paragraph(`${action} by ${by}${reason ? `: ${reason}` : ""}`, {
      text: `  ${localTime(at)}  `,
      tone: "dim",
    });
  }
}

function printAttempts(terminal: Terminal, attempts: Attempt[]): void {
  printTable(terminal, attempts, [
    { title: "#", cell: ({ number }) => String(number), align: "right" },
    ...timingColumns,
    { title: "Outcome", cell: ({ outcome, abandoned }) => `${outcome ?? "running"}${abandoned ? ", abandoned" : ""}` },
    { title: "Worker", cell: ({ worker }) => worker, shrinks: true },
    { title: "Error", cell: ({ error }) => (error ? summarise(error) : ""), shrinks: true },
  ]);
}

function printError(terminal: Terminal, error: JobError): void {
  printFields(terminal, {
    Class: `${error.class} (${error.kind})`,
    Step: error.step,
    Error: `${error.type}: ${error.message}`,
    "Caused by": error.causes.map(({ type, message }) => `${type}: ${message}`).join("; "),
  });
  const frames = error.stack?.split("\n").filter((line) => /^\s+at /.test(line)) ?? [];
  for (const text of frames.slice(0, FRAMES_SHOWN)) terminal.line({ text, tone: "dim" });
}

function printJson(terminal: Terminal, value: unknown): void {
  const lines = plainJson(value, 2).split("\n");
  for (const line of lines.slice(0, JSON_LINES_SHOWN)) terminal.line("  ", line);
  if (lines.length <= JSON_LINES_SHOWN) return;
  terminal.line({
    text: `  … ${formatNumber(lines.length - JSON_LINES_SHOWN)} more lines; --json shows all.`,
    tone: "dim",
  });
}

function stateOf({ state, health }: JobView): Span {
  if (health === null || health === "ok") return { text: state, tone: STATE_TONES[state] };
  return { text: `${state}, ${health}`, tone: health === "stuck" ? "red" : "yellow" };
}

function stepState({ name, startedAt, endedAt }: Step, { state, attempts, progress }: JobView): Span {
  if (endedAt !== null) return { text: "finished", tone: "green" };
  const amount = progress?.step === name && progress.done !== null ? `, ${share(progress.done, progress.total)}` : "";
  const underWay = state === "running" && startedAt >= (attempts.at(-1)?.startedAt ?? "");
  return underWay ? { text: `running${amount}`, tone: "cyan" } : { text: `not finished${amount}`, tone: "yellow" };
}

/** When it ended, started or is due. */
function momentOf({ state, endedAt, runAt, attempts }: JobView): string {
  return endedAt ?? (state === "running" ? attempts.at(-1)?.startedAt : undefined) ?? runAt;
}

function detailOf(job: JobView): string {
  if (job.note) return job.note;
  if (job.state === "running" && job.progress) return describeProgress(job.progress);
  const error = job.state === "succeeded" ? undefined : lastError(job);
  return error ? summarise(error) : "";
}

function lastError({ attempts }: JobView): JobError | undefined {
  return attempts.findLast(({ error }) => error)?.error ?? undefined;
}

function summarise(error: JobError): string {
  return `${error.class}: ${error.message}`;
}

function describeProgress({ step, done, total, at }: Progress): string {
  const place = [step, done === null ? null : share(done, total)].filter(Boolean);
  return place.length > 0 ? [...place, relativeTime(at)].join(", ") : "";
}

function fullTime(time: string): string {
  return `${localTime(time)} ${localZone()} (${relativeTime(time)})`;
}
