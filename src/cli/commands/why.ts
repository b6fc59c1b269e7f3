import type { Command } from "commander";
import { examples } from "../flags.js";
import { printExplanation } from "../output/explanation.js";
import type { Shell } from "../shell.js";

export function addWhy(program: Command, shell: Shell): void {
  program
    .command("why")
    .summary("explain why something is not done, and what to do")
    .description("Explain why a job, a job type or somebody's work is not done, and what to do next.")
    .argument("<target>", "a job's id, the name of a job, schedule or monitor, or a ref as NAME=VALUE")
    .addHelpText("after", examples("why 18422", "why deliver-webhook", "why account=acme"))
    .action(async (target: string) => {
      shell.print(await shell.ask((warden) => warden.why(target)), printExplanation);
    });
}
