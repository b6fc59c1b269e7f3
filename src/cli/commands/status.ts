import type { Command } from "../command.js";
import { printExplanation } from "../output/explanation.js";
import { printStatus } from "../output/status.js";
import type { Shell } from "../shell.js";

export function addStatus(program: Command, shell: Shell): void {
  program
    .command("status")
    .summary("say whether anything needs attention")
    .description("Say whether anything needs attention, and exit with 1 if so. It works with every worker down.")
    .examples("status", 'status --database "$DATABASE_URL" --json')
    .action(async () => {
      const status = await shell.ask((warden) => warden.status());
      shell.print(status, printStatus);
      shell.failed = !status.healthy;
    });
}

export function addWhy(program: Command, shell: Shell): void {
  program
    .command("why")
    .summary("explain why something is not done, and what to do")
    .description("Explain why a job, a job type or somebody's work is not done, and what to do next.")
    .argument("<target>", "a job's id, the name of a job, schedule or monitor, or a ref as NAME=VALUE")
    .examples("why 18422", "why deliver-webhook", "why account=acme")
    .action((target: string) => shell.show((warden) => warden.why(target), printExplanation));
}
