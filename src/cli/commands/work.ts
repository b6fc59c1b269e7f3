import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import type { Command } from "commander";
import { pino } from "pino";
import { readLogger } from "../../client/logger.js";
import { formatDuration } from "../../core/duration.js";
import { messageText, stackText } from "../../core/error-text.js";
import { DatabaseUnavailableError } from "../../core/errors.js";
import type { Logger } from "../../core/logger.js";
import { counted } from "../../core/phrases.js";
import { scrub, scrubAndCut } from "../../core/redact.js";
import { createWarden, type Worker } from "../../index.js";
import { duration, examples, integer, repeatable } from "../flags.js";
import type { Shell } from "../shell.js";
import { onStopSignal } from "../signals.js";

interface WorkFlags {
  concurrency?: number;
  queue?: string[];
  stopTimeout?: number;
}

const DEFAULT_STOP_TIMEOUT_MS = 25_000;
const LONGEST_WAIT_MS = 5_000;
const REPEAT_LOG_MS = 60_000;
/** How long a start that is under way may take after a signal. One that succeeds has to be stopped in order. */
const START_GRACE_MS = 1_000;

export function addWork(program: Command, shell: Shell): void {
  program
    .command("work")
    .summary("run a worker and the watchdog")
    .description(
      "Run the config's jobs until SIGTERM or Ctrl-C, and wait for a database that cannot be reached. " +
        "The first signal lets running jobs finish; a second hands them back at once, with no attempt spent.",
    )
    .option("--concurrency <n>", "jobs at once, in all (default: 3 a queue)", integer("--concurrency", 1, 10_000))
    .option("--queue <name>", "serve only this queue; can be repeated", repeatable)
    .option("--stop-timeout <duration>", "time for running jobs to finish (default: 25s)", duration("--stop-timeout"))
    .addHelpText("after", examples("work", "work --queue mail --queue webhooks --concurrency 20"))
    .action((flags: WorkFlags) => work(shell, flags));
}

async function work(shell: Shell, flags: WorkFlags): Promise<void> {
  const [stop, hurry] = [new AbortController(), new AbortController()];
  const [stopped, hurried] = [once(stop.signal, "abort"), once(hurry.signal, "abort")];
  onStopSignal((times) => {
    if (times > 2) process.exit(1);
    (times === 1 ? stop : hurry).abort();
  });

  const config = await Promise.race([shell.config("handlers"), stopped.then(() => undefined)]);
  if (!config) return;
  const logger = readLogger(config.logger ?? (shell.flags.json ? jsonLogger(shell) : undefined));
  const warden = createWarden({ ...config, logger });
  // The other jobs are sound, and the one whose promise strayed is still under its timeouts.
  shell.onStrayError = (error) => logStray(logger, error);

  const start = () => warden.startWorker({ concurrency: flags.concurrency, queues: flags.queue });
  const gaveUp = stopped.then(() => sleep(START_GRACE_MS, undefined));
  const worker = await Promise.race([startWhenReachable(start, logger, stop.signal), gaveUp]);
  if (!worker) return;
  shell.terminal.note(`Worker ${worker.id} is running ${describe(worker)}. Ctrl-C stops it.`);

  await stopped;
  const timeout = flags.stopTimeout ?? DEFAULT_STOP_TIMEOUT_MS;
  shell.terminal.note(
    `Stopping. Running jobs have ${formatDuration(timeout)} to finish; Ctrl-C again hands them back now.`,
  );
  await Promise.race([worker.stop({ timeout }), hurried.then(() => worker.stop({ timeout: 0 }))]);
  await warden.close();
  shell.terminal.note("Stopped.");
}

/** Undefined if the signal comes first. */
async function startWhenReachable(start: () => Promise<Worker>, logger: Logger, signal: AbortSignal) {
  const aborted = once(signal, "abort");
  let loggedAt = Number.NEGATIVE_INFINITY;
  for (let failures = 1; !signal.aborted; failures++) {
    try {
      return await start();
    } catch (error) {
      if (!(error instanceof DatabaseUnavailableError)) throw error;
      if (performance.now() - loggedAt >= REPEAT_LOG_MS) {
        loggedAt = performance.now();
        logger.warn({ failures }, `Waiting for the database. ${scrub(error.message)}`);
      }
    }
    const waitMs = Math.min(LONGEST_WAIT_MS, 125 * 2 ** failures) * (0.5 + Math.random() / 2);
    await Promise.race([sleep(waitMs), aborted]);
  }
  return undefined;
}

/** The default logger writes prose on a terminal, and to the `process.stdout` that --json takes away from handlers. */
function jsonLogger({ terminal }: Shell): Logger {
  const level = process.env.JOBWARDEN_LOG_LEVEL === "debug" ? "debug" : "info";
  return pino({ level, timestamp: pino.stdTimeFunctions.isoTime }, terminal.logs);
}

function describe({ jobs, queues, concurrency }: Worker): string {
  const names = jobs.length <= 3 ? jobs.join(", ") : counted(jobs.length, "job type");
  return `${names} on ${queues.length === 1 ? "queue" : "queues"} ${queues.join(", ")}, ${concurrency} at once`;
}

function logStray(logger: Logger, error: unknown): void {
  const message = scrubAndCut(messageText(error), 2000);
  const stack = scrubAndCut(stackText(error, message) ?? "", 8000) || undefined;
  logger.error({ stack }, `An error was thrown outside any attempt; look for a missing await. ${message}`);
}
