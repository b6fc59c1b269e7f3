#!/usr/bin/env node
import { CommanderError } from "commander";
import { InvalidInputError, JobwardenError, UsageError } from "../base/errors.js";
import { scrubAndCut } from "../base/secrets/scrub.js";
import { messageText } from "../engine/job/classify/error-text.js";
import { Terminal } from "./output/terminal.js";
import { buildProgram } from "./program.js";
import { Shell } from "./shell.js";

const terminal = new Terminal();
const shell = new Shell(terminal, (error) => void exit(report(error)));

// Node would print these raw, with whatever secrets the error holds.
process.on("uncaughtException", (error) => shell.onStrayError(error));
process.on("unhandledRejection", (error) => shell.onStrayError(error));

// A wrong flag ends the parsing before --json may have been read.
const [, , ...args] = process.argv;
terminal.errorsAsJson = args.slice(0, args.includes("--") ? args.indexOf("--") : undefined).includes("--json");

buildProgram(shell)
  .hook("preAction", (root) => {
    terminal.errorsAsJson = root.opts().json === true;
  })
  .parseAsync()
  .then(() => (shell.failed ? 1 : 0), report)
  .then(exit, shell.onStrayError);

/** Prints the error, and gives the exit status for it. */
function report(error: unknown): number {
  if (error instanceof CommanderError) {
    if (error.exitCode === 0) return 0;
    // Commander has printed its own, but for a missing command only the help.
    if (error.code === "commander.help" && terminal.errorsAsJson) terminal.error("A command is missing. See --help.");
    return 2;
  }
  const code = error instanceof JobwardenError ? error.code : "internal";
  const index = error instanceof InvalidInputError ? error.index : undefined;
  terminal.error(scrubAndCut(messageText(error), 4000), code, index);
  return error instanceof UsageError ? 2 : 1;
}

/** Exits outright: a config or a handler may hold a pool or a timer that would keep the process alive. */
async function exit(status: number): Promise<never> {
  await terminal.drained();
  if (!terminal.writeError) process.exit(status);
  terminal.error(`Standard output could not be written: ${terminal.writeError.message}`, "internal");
  await terminal.drained();
  process.exit(status || 1);
}
