import { counted } from "../../base/phrases.js";
import type { ConnectionSum } from "../../ops/doctor/connections.js";
import type { DoctorOptions, DoctorReport } from "../../ops/export/api.js";
import type { Command } from "../command.js";
import { integer } from "../flags.js";
import type { Terminal } from "../output/terminal.js";
import type { Shell } from "../shell.js";

const tones = { error: "red", warning: "yellow", advice: "cyan" } as const;
const LEAD = "warning  ".length;

export function addDoctor(program: Command, shell: Shell): void {
  program
    .command("doctor")
    .summary("check the set-up before a deploy")
    .description(
      "Check the config and the database, and say how to fix each finding. It changes nothing, and exits with 1 on an error.",
    )
    .option("--strict", "exit with 1 on a warning too")
    .flag(
      "--web-connections <n>",
      "the most connections of all other clients (default: those open now)",
      integer(0, 1_000_000),
    )
    .flag("--workers <n>", "how many workers will run (default: the live ones)", integer(1, 10_000))
    .flag("--concurrency <n>", "how many jobs each runs at once (default: as the live ones)", integer(1, 10_000))
    .examples("doctor", "doctor --strict --web-connections 40 --workers 3 --concurrency 10")
    .action((flags: DoctorOptions) =>
      shell.show((warden) => warden.doctor(flags), printReport, { need: "definitions", fails: ({ ok }) => !ok }),
    );
}

function printReport(terminal: Terminal, { ok, source, database, findings, connections }: DoctorReport): void {
  for (const { severity, problem, fix } of findings) {
    terminal.paragraph(problem, { text: severity.padEnd(LEAD), tone: tones[severity] });
    terminal.paragraph(fix, { text: `${" ".repeat(LEAD)}Fix: `, tone: "dim" });
    terminal.line();
  }
  if (connections) printConnections(terminal, connections);
  const count = (severity: string) => findings.filter((finding) => finding.severity === severity).length;
  const checked = source === "config" ? `the config and ${database.location}` : database.location;
  const summary = `${counted(count("error"), "error")} and ${counted(count("warning"), "warning")} in ${checked}.`;
  terminal.paragraph(summary, "", ok ? "green" : "red");
}

function printConnections(terminal: Terminal, { arithmetic, proposal }: ConnectionSum): void {
  terminal.line({ text: "Connections at the busiest moment", tone: "bold" });
  for (const [index, line] of arithmetic.entries()) terminal.paragraph(line, index === 0 ? "    " : "  ");
  if (proposal) {
    const { low, high } = proposal.globalConcurrency;
    const tighter = low > 0 && low < high ? `, and within 30 % with up to ${low}` : "";
    terminal.paragraph(`Workers stay within 50 % with a globalConcurrency of up to ${high}${tighter}.`, "  ");
  }
  terminal.line();
}
