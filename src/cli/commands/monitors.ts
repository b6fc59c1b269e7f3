import type { Attribution } from "../../admin/api.js";
import { unknownMonitor } from "../../features/monitors/api.js";
import { readMonitorName } from "../../features/monitors/options.js";
import type { Command } from "../command.js";
import { atLeastASecond } from "../flags.js";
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
    .examples("monitors list", "monitors list --json")
    .action(() => shell.show((warden) => warden.monitors.list(), printMonitors));

  named("show")
    .description("show a monitor with its recent runs and misses")
    .option("--uuid", "also show its uuid, with which anyone can ping it")
    .examples("monitors show db-backup", "monitors show db-backup --uuid")
    .action((name: string, { uuid }: { uuid?: boolean }) =>
      shell.show(async (warden) => {
        const found = await warden.monitors.get(name, { uuid });
        if (!found) throw unknownMonitor(name, await warden.monitors.list());
        return found;
      }, printMonitor),
    );

  named("pause")
    .withAttribution()
    .description("expect nothing of it until it is resumed, or a run reports its end")
    .option("--for <duration>", "for this long instead, whatever it reports", atLeastASecond("--for"))
    .examples('monitors pause db-backup --for 2d --reason "moving the server"')
    .action((name: string, flags: Attribution & { for?: number }) =>
      shell.show((warden) => warden.monitors.pause(name, flags), printStanding),
    );

  named("resume")
    .withAttribution()
    .description("expect its runs again, from now")
    .examples("monitors resume db-backup")
    .action((name: string, flags: Attribution) =>
      shell.show((warden) => warden.monitors.resume(name, flags), printStanding),
    );

  named("remove")
    .withAttribution()
    .description("delete a monitor with its history")
    .examples("monitors remove old-export")
    .action(async (name: string, flags: Attribution) => {
      await shell.ask(async (warden) => {
        const { changed } = await warden.monitors.remove(name, flags);
        if (!changed) throw unknownMonitor(name, await warden.monitors.list());
      });
      shell.print({ name, removed: true }, (terminal) => terminal.line(`Removed the monitor "${name}".`));
    });
}
