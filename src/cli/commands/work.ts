import type { Command } from "commander";
import { formatDuration } from "../../core/duration.js";
import { counted } from "../../core/phrases.js";
import type { Warden, Worker } from "../../index.js";
import { duration, examples, integer, repeatable } from "../flags.js";
import { runUntilSignal, type Service } from "../long-running.js";
import type { Shell } from "../shell.js";

interface WorkFlags {
  concurrency?: number;
  queue?: string[];
  stopTimeout?: number;
}

const DEFAULT_STOP_TIMEOUT_MS = 25_000;

export function addWork(program: Command, shell: Shell): void {
  program
    .command("work")
    .summary("run a worker and the watchdog")
    .description(
      "Run the config's jobs until SIGTERM or Ctrl-C, and wait for a database that cannot be reached. " +
        "The first signal lets running jobs finish; a second hands them back at once, with no attempt spent. " +
        "It exits with status 1 if its event loop stays blocked past a running job's hard timeout.",
    )
    .option("--concurrency <n>", "jobs at once, in all (default: 3 a queue)", integer("--concurrency", 1, 10_000))
    .option("--queue <name>", "serve only this queue; can be repeated", repeatable)
    .option("--stop-timeout <duration>", "time for running jobs to finish (default: 25s)", duration("--stop-timeout"))
    .addHelpText("after", examples("work", "work --queue mail --queue webhooks --concurrency 20"))
    .action((flags: WorkFlags) => runUntilSignal(shell, "handlers", (warden) => startWork(shell, warden, flags)));
}

async function startWork(shell: Shell, warden: Warden, flags: WorkFlags): Promise<Service> {
  const { concurrency, queue: queues, stopTimeout: timeout = DEFAULT_STOP_TIMEOUT_MS } = flags;
  const worker = await warden.startWorker({ concurrency, queues, configFile: shell.configFile, exitWhenBlocked: true });
  return {
    announcement: `Worker ${worker.id} is running ${describe(worker)}.`,
    async stop(hurried) {
      shell.terminal.note(
        `Stopping. Running jobs have ${formatDuration(timeout)} to finish; Ctrl-C again hands them back now.`,
      );
      await Promise.race([worker.stop({ timeout }), hurried.then(() => worker.stop({ timeout: 0 }))]);
    },
  };
}

function describe({ jobs, queues, concurrency }: Worker): string {
  const names = jobs.length <= 3 ? jobs.join(", ") : counted(jobs.length, "job type");
  return `${names} on ${queues.length === 1 ? "queue" : "queues"} ${queues.join(", ")}, ${concurrency} at once`;
}
