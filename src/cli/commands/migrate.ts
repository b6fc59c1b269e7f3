import type { Command } from "../command.js";
import type { Terminal } from "../output/terminal.js";
import type { Shell } from "../shell.js";

export function addMigrate(program: Command, shell: Shell): void {
  program
    .command("migrate")
    .summary("create or upgrade the tables")
    .description(
      "Create or upgrade the tables. Every other command does so on first use; " +
        "run this one in a deploy step, or with a role that may change the schema.",
    )
    .examples('migrate --database "$DATABASE_URL"')
    .action(() => shell.show((warden) => warden.migrate(), printMigration, { need: "new-database" }));
}

function printMigration(terminal: Terminal, { from, to }: { from: number; to: number }): void {
  if (from === to) terminal.line(`The tables are up to date, at schema version ${to}.`);
  else if (from === 0) terminal.line(`Created the tables, at schema version ${to}.`);
  else terminal.line(`Upgraded the tables from schema version ${from} to ${to}.`);
}
