import type { Command } from "commander";
import type { IncidentView } from "../../core/incident.js";
import { examples, oneMore, withLimit } from "../flags.js";
import { printTable } from "../output/table.js";
import type { Terminal } from "../output/terminal.js";
import { relativeTime } from "../output/text.js";
import type { Shell } from "../shell.js";

export function addIncidents(program: Command, shell: Shell): void {
  const incidents = program.command("incidents").description("list what the alerts were about");

  withLimit(incidents.command("list"))
    .description("list incidents, newest first")
    .option("--open", "leave out the resolved ones")
    .addHelpText("after", examples("incidents list", "incidents list --open --json"))
    .action(async ({ open, limit }: { open?: boolean; limit: number }) => {
      const found = await shell.ask((warden) => warden.incidents.list({ open, limit: oneMore(limit) }));
      shell.printList(found, limit, (terminal, shown) => {
        if (shown.length > 0) printIncidents(terminal, shown);
        else terminal.line(open ? "No incident is open." : "There are no incidents.");
      });
    });
}

function printIncidents(terminal: Terminal, incidents: IncidentView[]): void {
  printTable(terminal, incidents, [
    { title: "Id", cell: ({ id }) => id, align: "right" },
    { title: "State", cell: ({ state }) => ({ text: state, tone: state === "open" ? "red" : "green" }) },
    { title: "Rule", cell: ({ rule }) => rule },
    { title: "Opened", cell: ({ openedAt }) => relativeTime(openedAt) },
    { title: "Owner", cell: ({ owner }) => owner ?? "", shrinks: true },
    { title: "Summary", cell: ({ summary }) => summary, shrinks: true },
  ]);
}
