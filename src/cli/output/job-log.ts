import type { LogLine } from "../../engine/job/job-view.js";
import type { Terminal, Tone } from "./terminal.js";
import { localTime } from "./text.js";

const TONES: Partial<Record<LogLine["level"], Tone>> = { debug: "dim", warn: "yellow", error: "red" };

/** One line for each, so that no message can pass for another line. */
export function printLog(terminal: Terminal, lines: readonly LogLine[]): void {
  if (lines.length === 0) terminal.line("No log is kept for this job. It gets one when its handler calls ctx.log.");
  for (const { attempt, at, level, step, message, fields, dropped } of lines) {
    if (dropped > 0) {
      terminal.line({ text: `… ${message}`, tone: "dim" });
      continue;
    }
    terminal.line(
      { text: `${localTime(at)}  #${attempt}  `, tone: "dim" },
      { text: level.padEnd(7), tone: TONES[level] },
      step === null ? message : `[${step}] ${message}`,
      { text: Object.keys(fields).length > 0 ? `  ${JSON.stringify(fields)}` : "", tone: "dim" },
    );
  }
}
