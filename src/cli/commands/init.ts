import type { Command } from "commander";
import { examples } from "../flags.js";
import { installedVersion, planFiles, writeFiles } from "../project/scaffold.js";
import { CONFIG_PATH } from "../project/starter.js";
import type { Shell } from "../shell.js";

export function addInit(program: Command, shell: Shell): void {
  program
    .command("init")
    .summary("write a starter config and job")
    .description("Write a starter config, a job and an encryption key into this folder. Nothing is overwritten.")
    .addHelpText("after", examples("init"))
    .action(() => init(shell));
}

function init(shell: Shell): void {
  const planned = planFiles();
  writeFiles(planned);
  const isNew = planned.some(({ path, action }) => path === CONFIG_PATH && action === "created");
  const next = [
    ...(installedVersion("jobwarden") ? [] : ["npm install jobwarden"]),
    ...(isNew ? [`npx jobwarden enqueue deliver-webhook '{"url":"http://127.0.0.1:4010/","body":"hi"}'`] : []),
    "npx jobwarden work",
    "npx jobwarden status",
    "npx jobwarden drill",
  ];
  const files = planned.map(({ path, action, note }) => ({ path, action, note })).reverse();
  shell.print({ files, next }, (terminal) => {
    const width = Math.max(...files.map(({ path }) => path.length));
    for (const { path, action, note } of files) {
      const label = { text: action.padEnd(9), tone: action === "kept" ? "dim" : "green" } as const;
      terminal.line(label, path.padEnd(width + 2), { text: note, tone: "dim" });
    }
    terminal.line();
    terminal.line({ text: "Next:", tone: "bold" });
    for (const command of next) terminal.line("  ", { text: command, tone: "cyan" });
    if (!isNew) return;
    terminal.line();
    terminal.paragraph(
      "That job posts to port 4010 of this machine, and is retried until something answers there. This will do, in another terminal:",
    );
    terminal.line("  ", {
      text: `node -e "http.createServer((_, r) => r.end()).listen(4010, '127.0.0.1')"`,
      tone: "cyan",
    });
  });
}
