import { SHORTEST_LIMIT_MS } from "../../app/once-options.js";
import { formatDuration } from "../../base/duration.js";
import { UsageError } from "../../base/errors.js";
import { counted } from "../../base/phrases.js";
import type { WorkOnceSummary } from "../../index.js";
import { openService } from "../long-running.js";
import type { Terminal } from "../output/terminal.js";
import type { Shell } from "../shell.js";
import { onStopSignal } from "../signals.js";

interface OnceFlags {
  concurrency?: number;
  queue?: string[];
  timeLimit?: number;
}

const endings: Record<WorkOnceSummary["ended"], string> = {
  done: "Nothing more can start now.",
  "more-work": "Jobs kept coming; what is left waits for the next run.",
  "time-limit": "The time was up; what is left waits for the next run.",
  stopped: "It was told to stop; what is left waits for the next run.",
  fault: "It could not go on; what is left waits for the next run.",
};

export async function workOnce(shell: Shell, { concurrency, queue: queues, timeLimit }: OnceFlags): Promise<void> {
  if (timeLimit !== undefined && timeLimit < SHORTEST_LIMIT_MS) {
    throw new UsageError(`--time-limit must be at least ${formatDuration(SHORTEST_LIMIT_MS)}.`);
  }
  // With --json, standard output holds the summary and nothing else.
  const { warden } = openService(shell, await shell.config("handlers"), process.stderr);
  const hurry = new AbortController();
  onStopSignal((times) => {
    if (times > 2) process.exit(1);
    if (times === 2) hurry.abort();
    // It is awaited below.
    else warden.close().catch(() => {});
  });
  try {
    const summary = await warden.workOnce({
      concurrency,
      queues,
      configFile: shell.configFile,
      exitWhenBlocked: true,
      // The host's clock has been running since the process started.
      timeLimit: timeLimit && Math.max(SHORTEST_LIMIT_MS, timeLimit - Math.ceil(performance.now())),
      signal: hurry.signal,
    });
    shell.failed = summary.problems.length > 0;
    shell.print(summary, printSummary);
  } finally {
    await warden.close();
  }
}

function printSummary(terminal: Terminal, summary: WorkOnceSummary): void {
  const { ended, succeeded, retrying, dead, handedBack, rescued, alertsSent, problems, durationMs } = summary;
  const counts = [
    `${counted(succeeded, "job")} succeeded`,
    retrying > 0 && `${retrying} failed and will be retried`,
    dead > 0 && `${counted(dead, "new dead letter")}`,
    handedBack > 0 && `${handedBack} handed back`,
    rescued > 0 && `${rescued} taken from a lost worker`,
    alertsSent > 0 && `${counted(alertsSent, "alert")} sent`,
  ];
  terminal.paragraph(`In ${formatDuration(durationMs)}: ${counts.filter(Boolean).join(", ")}. ${endings[ended]}`);
  for (const problem of problems) terminal.paragraph(problem);
}
