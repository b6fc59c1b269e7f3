#!/usr/bin/env node
import { CommanderError } from "commander";
import { UsageError } from "../base/errors.js";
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

buildProgram(shell)
  .parseAsync()
  .then(() => (shell.failed ? 1 : 0), report)
  .then(exit, shell.onStrayError);

/** Prints the error, and gives the exit status for it. */
function report(error: unknown): number {
  // Commander has printed its own.
  if (error instanceof CommanderError) return error.exitCode === 0 ? 0 : 2;
  terminal.error(scrubAndCut(messageText(error), 4000));
  return error instanceof UsageError ? 2 : 1;
}

/** Exits outright: a config or a handler may hold a pool or a timer that would keep the process alive. */
async function exit(status: number): Promise<never> {
  await terminal.drained();
  if (!terminal.writeError) process.exit(status);
  terminal.error(`Standard output could not be written: ${terminal.writeError.message}`);
  await terminal.drained();
  process.exit(status || 1);
}
