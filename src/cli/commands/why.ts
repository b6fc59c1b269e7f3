import type { Command } from "commander";
import type { Explanation } from "../../admin/api.js";
import { examples } from "../flags.js";
import type { Terminal } from "../output/terminal.js";
import type { Shell } from "../shell.js";

export function addWhy(program: Command, shell: Shell): void {
  program
    .command("why")
    .summary("explain why something is not done, and what to do")
    .description("Explain why a job, a job type or somebody's work is not done, and what to do next.")
    .argument("<target>", "a job's id, a job name, or a ref as NAME=VALUE")
    .addHelpText("after", examples("why 18422", "why deliver-webhook", "why account=acme"))
    .action(async (target: string) => {
      shell.print(await shell.ask((warden) => warden.why(target)), printExplanation);
    });
}

function printExplanation(terminal: Terminal, { findings }: Explanation): void {
  for (const [index, { facts, next }] of findings.entries()) {
    if (index > 0) terminal.line();
    for (const fact of facts) terminal.paragraph(fact);
    for (const step of next) terminal.paragraph(step, { text: "  Next: ", tone: "cyan" });
  }
}
