import type { Command } from "commander";
import type { AuditRecord } from "../../admin/api.js";
import { examples, oneMore, withLimit } from "../flags.js";
import { printTable } from "../output/table.js";
import type { Terminal } from "../output/terminal.js";
import { formatNumber, localTime, localZone } from "../output/text.js";
import type { Shell } from "../shell.js";

export function addAudit(program: Command, shell: Shell): void {
  withLimit(program.command("audit"))
    .summary("show who changed what, and why")
    .description(
      "Show who requeued, dismissed, cancelled, paused or limited what, and why. The newest entry comes first.",
    )
    .addHelpText("after", examples("audit", "audit --limit 1000 --json"))
    .action(async ({ limit }: { limit: number }) => {
      shell.printList(await shell.ask((warden) => warden.audit({ limit: oneMore(limit) })), limit, printAudit);
    });
}

function printAudit(terminal: Terminal, records: AuditRecord[]): void {
  if (records.length === 0) terminal.line("Nobody has changed anything yet.");
  else {
    printTable(terminal, records, [
      { title: `When (${localZone()})`, cell: ({ at }) => localTime(at) },
      { title: "By", cell: ({ by }) => by, shrinks: true },
      { title: "Action", cell: ({ action }) => action },
      { title: "Jobs", cell: ({ jobCount }) => (jobCount > 0 ? formatNumber(jobCount) : ""), align: "right" },
      { title: "Selected", cell: ({ subject, detail }) => [subject, detail].filter(Boolean).join("; "), shrinks: true },
      { title: "Reason", cell: ({ reason }) => reason ?? "", shrinks: true },
    ]);
  }
}
