import type { Command } from "commander";
import { examples } from "../flags.js";
import { printStatus } from "../output/status.js";
import type { Shell } from "../shell.js";

export function addStatus(program: Command, shell: Shell): void {
  program
    .command("status")
    .summary("say whether anything needs attention")
    .description("Say whether anything needs attention, and exit with 1 if so. It works with every worker down.")
    .addHelpText("after", examples("status", 'status --database "$DATABASE_URL" --json'))
    .action(async () => {
      const status = await shell.ask((warden) => warden.status());
      shell.print(status, printStatus);
      shell.failed = !status.healthy;
    });
}
