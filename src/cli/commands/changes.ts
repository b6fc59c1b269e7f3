import type { Command } from "commander";
import { examples, oneMore, withLimit } from "../flags.js";
import { printTable } from "../output/table.js";
import { localTime, localZone } from "../output/text.js";
import type { Shell } from "../shell.js";

export function addChanges(program: Command, shell: Shell): void {
  withLimit(program.command("changes"))
    .description("list deploys, rollbacks and changes of config")
    .addHelpText("after", examples("changes", "changes --limit 5 --json"))
    .action(async ({ limit }: { limit: number }) => {
      const changes = await shell.ask((warden) => warden.setup.changes({ limit: oneMore(limit) }));
      shell.printList(changes, limit, (terminal, shown) => {
        if (shown.length === 0) return terminal.line("There is none yet. The first is recorded when a worker starts.");
        printTable(terminal, shown, [
          { title: `Time (${localZone()})`, cell: ({ at }) => localTime(at) },
          { title: "Change", cell: ({ description }) => description, shrinks: true },
        ]);
      });
    });
}
