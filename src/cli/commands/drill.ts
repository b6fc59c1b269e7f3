import type { Attribution } from "../../admin/api.js";
import { readChoice } from "../../base/options.js";
import { type DrillKind, type DrillResult, type DrillStage, drillKinds } from "../../ops/drill/drill.js";
import type { Command } from "../command.js";
import { atLeastASecond } from "../flags.js";
import { onStopSignals } from "../long-running.js";
import type { Terminal, Tone } from "../output/terminal.js";
import type { Shell } from "../shell.js";

const marks: Record<DrillStage["state"], { text: string; tone: Tone }> = {
  waiting: { text: "wait", tone: "dim" },
  passed: { text: "ok", tone: "green" },
  failed: { text: "FAIL", tone: "red" },
};

export function addDrill(program: Command, shell: Shell): void {
  program
    .command("drill")
    .withAttribution()
    .summary("prove that a fault reaches a person")
    .description(
      "Send a harmless fault through the workers, rules and channels that are running, and report each stage. " +
        "The alert is real, and marked as a drill. It exits with status 1 if a stage stays silent.",
    )
    .argument("[kind]", drillKinds.join(", "), (text) => readChoice(text, "The kind of drill", drillKinds), "auth")
    .flag("--timeout <duration>", "for the whole drill (default: the group wait and 2 min)", atLeastASecond)
    .examples("drill", "drill crash --database postgres://localhost/app")
    .action(async (kind: DrillKind, flags: Attribution & { timeout?: number }) => {
      const stop = new AbortController();
      const onStage = shell.flags.json ? undefined : (stage: DrillStage) => printStage(shell.terminal, stage);
      const result = await shell.withWarden("database", (warden) => {
        // After a second signal, a watchdog cleans up.
        onStopSignals(() => stop.abort());
        return warden.drill(kind, { ...flags, onStage, signal: stop.signal });
      });
      shell.failed = !result.ok;
      shell.print(result, printResult);
    });
}

function printStage(terminal: Terminal, { stage, state, elapsedMs, message }: DrillStage): void {
  const { text, tone } = marks[state];
  const lead = `${(elapsedMs / 1000).toFixed(1).padStart(6)} s  ${text.padEnd(4)}  ${stage.padEnd(15)}  `;
  terminal.paragraph(message, { text: lead, tone }, state === "waiting" ? "dim" : undefined);
}

function printResult(terminal: Terminal, { kind, failure, warnings }: DrillResult): void {
  terminal.line();
  if (failure) {
    terminal.line({ text: `The ${kind} drill failed at the stage "${failure.stage}".`, tone: "red" });
    terminal.paragraph(failure.message, "Cause: ");
    terminal.paragraph(failure.fix ?? "", "Fix:   ");
  } else {
    terminal.line({ text: `The ${kind} drill passed.`, tone: "green" });
  }
  for (const warning of warnings) terminal.warn(warning);
}
