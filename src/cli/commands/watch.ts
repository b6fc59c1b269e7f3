import type { Command } from "commander";
import { examples } from "../flags.js";
import { runUntilSignal } from "../long-running.js";
import type { Shell } from "../shell.js";

export function addWatch(program: Command, shell: Shell): void {
  program
    .command("watch")
    .summary("run the watchdog alone, apart from the workers")
    .description(
      "Rescue the jobs of lost workers, enforce timeouts and send alerts until SIGTERM or Ctrl-C, and run no job. " +
        "It waits for a database that cannot be reached. With no config it follows what the workers have published.",
    )
    .addHelpText("after", examples("watch", "watch --database postgres://localhost/app"))
    .action(() =>
      runUntilSignal(shell, "definitions", async (warden) => {
        await warden.startWatchdog();
        const how =
          shell.configFile === undefined
            ? "with no config, so its alerts go to standard error unless a process with the channels sends them"
            : `with ${shell.configFile}`;
        return { announcement: `The watchdog is running ${how}.` };
      }),
    );
}
