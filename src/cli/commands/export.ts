import { Option } from "commander";
import type { Attribution } from "../../admin/api.js";
import { UsageError } from "../../base/errors.js";
import { counted } from "../../base/phrases.js";
import type { ApplyItem, SetupApplyResult } from "../../ops/export/api.js";
import { placeOf, type SetupDifference, showValue } from "../../ops/export/difference.js";
import type { Command } from "../command.js";
import { notEmpty } from "../flags.js";
import { readJsonFile } from "../input/json.js";
import type { Terminal, Tone } from "../output/terminal.js";
import type { Shell } from "../shell.js";

type Flags = Attribution & { check?: string; apply?: string; dryRun?: boolean };

export function addExport(program: Command, shell: Shell): void {
  program
    .command("export")
    .summary("write the set-up for version control, compare it, or restore it")
    .description("Write the effective set-up as JSON, in a stable order and without secrets.")
    .addOption(
      new Option("--check <file>", "print how the set-up differs from this export, and exit with 1 if it does")
        .argParser((text) => notEmpty(text, "--check"))
        .conflicts("apply"),
    )
    .flag("--apply <file>", "restore its overrides, pauses and run-time schedules and monitors", notEmpty)
    .option("--dry-run", "with --apply: say what would be restored")
    .withAttribution()
    .examples(
      "export > jobwarden.setup.json",
      "export --check jobwarden.setup.json",
      "export --apply jobwarden.setup.json --dry-run",
    )
    .action(async ({ check, apply, ...options }: Flags) => {
      if (apply !== undefined) {
        const { value, source } = await readJsonFile(apply);
        const result = await shell.ask((warden) => warden.setup.apply(value, { ...options, source }));
        shell.print(result, printApplied);
        shell.failed = !result.complete;
      } else if (Object.keys(options).length > 0) {
        throw new UsageError("--dry-run, --reason and --by go with --apply. Without it, nothing is changed anyway.");
      } else if (check !== undefined) {
        const { value, source } = await readJsonFile(check);
        const result = await shell.ask((warden) => warden.setup.check(value, { source }));
        shell.print(result, (terminal) => printDifferences(terminal, result.differences, source));
        shell.failed = !result.same;
      } else {
        shell.terminal.json(await shell.ask((warden) => warden.setup.export()));
      }
    });
}

function printDifferences(terminal: Terminal, differences: readonly SetupDifference[], source: string): void {
  if (differences.length === 0) {
    terminal.line({ text: `The set-up matches ${source}.`, tone: "green" });
    return;
  }
  terminal.line(`The set-up differs from ${source} in ${counted(differences.length, "place")} (- in the file, + now):`);
  let heading: string | undefined;
  for (const { path, before, after } of differences) {
    const { subject, setting } = placeOf(path);
    if (subject !== heading) terminal.heading(subject);
    heading = subject;
    const label = setting && `${setting}: `;
    if (before !== undefined) terminal.line({ text: `  - ${label}${showValue(before)}`, tone: "red" });
    if (after !== undefined) terminal.line({ text: `  + ${label}${showValue(after)}`, tone: "green" });
  }
  terminal.line();
  terminal.paragraph(
    "If that is meant, export again. If not, `jobwarden export --apply` restores what is set at run time.",
  );
}

function printApplied(terminal: Terminal, { dryRun, items, configDifferences }: SetupApplyResult): void {
  const words: Record<Exclude<ApplyItem["outcome"], "unchanged">, [(subject: string) => string, Tone?]> = {
    restored: [(subject) => `${dryRun ? "Would restore" : "Restored"} the ${subject}.`, "green"],
    "not-restored": [(subject) => `Cannot restore the ${subject}.`, "red"],
    lapsed: [(subject) => `The ${subject} has ended since the export.`],
    kept: [(subject) => `The ${subject} is not in the file, and stays.`, "yellow"],
  };
  for (const { subject, outcome, note } of items) {
    if (outcome === "unchanged") continue;
    const [say, tone] = words[outcome];
    terminal.paragraph(note ? `${say(subject)} ${note}` : say(subject), "", tone);
  }
  const count = (outcome: ApplyItem["outcome"]) => items.filter((item) => item.outcome === outcome).length;
  terminal.line(
    `${count("restored")} ${dryRun ? "to restore" : "restored"}, ${count("unchanged")} already in force, ` +
      `${count("not-restored")} not restorable.${dryRun ? " Nothing was changed." : ""}`,
  );
  if (configDifferences.length === 0) return;
  const places = counted(configDifferences.length, "place");
  terminal.paragraph(`The config differs from the file in ${places}, which only a deploy changes. --check lists them.`);
}
