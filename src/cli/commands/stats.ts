import type { Command } from "commander";
import { readName } from "../../base/options.js";
import { examples, time } from "../flags.js";
import { checkingName, requireKnown } from "../known-name.js";
import { printStats } from "../output/stats.js";
import type { Shell } from "../shell.js";

export function addStats(program: Command, shell: Shell): void {
  program
    .command("stats")
    .description("show success rates, retries, run times and waits for each job type and queue")
    .option("--since <time>", "a time, or how far back; up to 90d (default: 24h)", time("--since", "back"))
    .option("--name <name>", "only this job type", (text) => readName(text, "--name"))
    .option("--queue <queue>", "only this queue", (text) => readName(text, "--queue"))
    .addHelpText("after", examples("stats", "stats --since 7d --name send-mail", "stats --queue heavy --json"))
    .action(async ({ since, name, queue }: { since?: string; name?: string; queue?: string }) => {
      const stats = await shell.ask(async (warden) => {
        const found = await warden.stats({ since, name, queue });
        await checkingName(warden, name, Promise.resolve(found.jobTypes));
        // A misspelt queue has no figures, which reads as a quiet one.
        if (queue !== undefined && found.queues.length === 0) {
          requireKnown("queue", queue, (await warden.status()).queues);
        }
        return found;
      });
      shell.print(stats, printStats);
    });
}
