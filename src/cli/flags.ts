import { type Command, Option } from "commander";
import { parseDuration } from "../base/duration.js";
import { UsageError } from "../base/errors.js";
import { readChoice, readDurationAtLeast, readInteger } from "../base/options.js";
import { parseWhen } from "../base/time.js";
import type { Refs } from "../engine/job/new-job.js";

// Flags are checked here as well as in the library, so that a refusal names the flag as it was typed.

const DEFAULT_LIMIT = 100;
const MOST_LISTED = 100_000;

export function integer(flag: string, min: number, max: number): (text: string) => number {
  return (text) => readInteger(/^[+-]?\d+$/.test(text.trim()) ? Number(text) : text, flag, min, max);
}

export function duration(flag: string): (text: string) => number {
  return (text) => parseDuration(text, flag);
}

/** Gives the text back, because the library refuses a small number where it says how long something is kept. */
export function keepTime(flag: string): (text: string) => string {
  return (text) => {
    parseDuration(text, flag);
    return text;
  };
}

export function atLeastASecond(flag: string): (text: string) => number {
  return (text) => readDurationAtLeast(text, flag, 1000);
}

/** Gives the text back, so that the library counts a duration from the clock that it goes by. */
export function time(flag: string, usual: "ahead" | "back"): (text: string) => string {
  return (text) => {
    parseWhen(text, flag, usual);
    return text;
  };
}

export function choice<Choice extends string>(flag: string, choices: readonly Choice[]): (text: string) => Choice {
  return (text) => readChoice(text, flag, choices);
}

/** An empty value is mostly a shell variable that is not set, and must not fall back to the default. */
export function notEmpty(flag: string): (text: string) => string {
  return (text) => {
    if (text.trim() === "")
      throw new UsageError(`${flag} is empty. If it comes from a variable, check that it is set.`);
    return text;
  };
}

export function repeatable(text: string, earlier: string[] = []): string[] {
  return [...earlier, text];
}

export function ref(text: string, earlier: Refs = {}): Refs {
  const [, name, value] = /^([^=]+)=(.+)$/s.exec(text) ?? [];
  if (name === undefined || value === undefined) {
    throw new UsageError("--ref needs a name and a value. Write it like --ref account=acme.");
  }
  if (Object.hasOwn(earlier, name))
    throw new UsageError(`--ref gives "${name}" twice, and a job has one value for it.`);
  return { ...earlier, [name]: value };
}

export function withLimit(command: Command): Command {
  return command.option("--limit <n>", "show at most this many", integer("--limit", 1, MOST_LISTED), DEFAULT_LIMIT);
}

/** One row more than is shown tells whether there are more. */
export function oneMore(limit: number): number {
  return Math.min(limit + 1, MOST_LISTED);
}

export function withAttribution(command: Command): Command {
  return command
    .option("--reason <text>", "why, for the audit log")
    .option("--by <name>", "who, for the audit log (default: the login name)");
}

export function withRewind(command: Command): Command {
  return command
    .addOption(new Option("--from-start", "forget the finished steps and the checkpoint").conflicts("fromStep"))
    .option("--from-step <name>", "forget this step, the later ones and the checkpoint", notEmpty("--from-step"));
}

/** The end of a command's help. */
export function examples(...commands: string[]): string {
  return `\nExamples:\n${commands.map((command) => `  jobwarden ${command}`).join("\n")}`;
}
