import type { Command } from "commander";
import type { Attribution } from "../../admin/api.js";
import { unknownMonitor } from "../../features/monitors/calls.js";
import { readMonitorName } from "../../features/monitors/options.js";
import { atLeastASecond, examples, withAttribution } from "../flags.js";
import { printMonitor, printMonitors, printStanding } from "../output/monitors.js";
import type { Shell } from "../shell.js";

export function addMonitors(program: Command, shell: Shell): void {
  const monitors = program
    .command("monitors")
    .description("look at and steer the monitors of work that runs elsewhere");
  const named = (verb: string) =>
    monitors.command(verb).argument("<name>", "the monitor", (text) => readMonitorName(text, "The name"));

  monitors
    .command("list")
    .description("list every monitor with its state, last success and next run")
    .addHelpText("after", examples("monitors list", "monitors list --json"))
    .action(async () => {
      shell.print(await shell.ask((warden) => warden.monitors.list()), (terminal, all) => {
        if (all.length > 0) printMonitors(terminal, all);
        else
          terminal.line("There are no monitors. One in a config exists once a worker or watchdog has started with it.");
      });
    });

  named("show")
    .description("show a monitor with its recent runs and misses")
    .option("--uuid", "also show its uuid, with which anyone can ping it")
    .addHelpText("after", examples("monitors show db-backup", "monitors show db-backup --uuid"))
    .action(async (name: string, { uuid }: { uuid?: boolean }) => {
      const monitor = await shell.ask(async (warden) => {
        const found = await warden.monitors.get(name, { uuid });
        if (!found) throw unknownMonitor(name, await warden.monitors.list());
        return found;
      });
      shell.print(monitor, printMonitor);
    });

  withAttribution(named("pause"))
    .description("expect nothing of it until it is resumed, or a run reports its end")
    .option("--for <duration>", "for this long instead, whatever it reports", atLeastASecond("--for"))
    .addHelpText("after", examples('monitors pause db-backup --for 2d --reason "moving the server"'))
    .action(async (name: string, flags: Attribution & { for?: number }) => {
      shell.print(await shell.ask((warden) => warden.monitors.pause(name, flags)), printStanding);
    });

  withAttribution(named("resume"))
    .description("expect its runs again, from now")
    .addHelpText("after", examples("monitors resume db-backup"))
    .action(async (name: string, flags: Attribution) => {
      shell.print(await shell.ask((warden) => warden.monitors.resume(name, flags)), printStanding);
    });

  withAttribution(named("remove"))
    .description("delete a monitor with its history")
    .addHelpText("after", examples("monitors remove old-export"))
    .action(async (name: string, flags: Attribution) => {
      await shell.ask(async (warden) => {
        const { changed } = await warden.monitors.remove(name, flags);
        if (!changed) throw unknownMonitor(name, await warden.monitors.list());
      });
      shell.print({ name, removed: true }, (terminal) => terminal.line(`Removed the monitor "${name}".`));
    });
}
