import { pino } from "pino";
import { UsageError } from "../core/errors.js";
import { type Logger, silentLogger } from "../core/logger.js";

const levels = ["debug", "info", "warn", "error"] as const;
const colours = { debug: 90, info: 32, warn: 33, error: 31 };

export function readLogger(value: unknown): Logger {
  if (value === false) return silentLogger;
  if (value === undefined) return defaultLogger();
  if (levels.some((level) => typeof (value as Partial<Logger> | null)?.[level] !== "function")) {
    throw new UsageError("logger must be false, or an object with pino's methods debug, info, warn and error.");
  }
  return guarded(value as Logger);
}

/** A logger that throws must not take a job's outcome with it. */
function guarded(logger: Logger): Logger {
  let warned = false;
  return loggerOf((level) => (fields, message) => {
    try {
      logger[level](fields, message);
    } catch (error) {
      if (!warned) process.emitWarning(`The logger given to jobwarden throws, so lines are being lost: ${error}`);
      warned = true;
    }
  });
}

function loggerOf(method: (level: keyof Logger) => Logger["info"]): Logger {
  return { debug: method("debug"), info: method("info"), warn: method("warn"), error: method("error") };
}

function defaultLogger(): Logger {
  const verbose = process.env.JOBWARDEN_LOG_LEVEL === "debug";
  if (process.stdout.isTTY) return { ...loggerOf(terminalLine), ...(!verbose && { debug: silentLogger.debug }) };
  return pino({ level: verbose ? "debug" : "info", timestamp: pino.stdTimeFunctions.isoTime }, process.stdout);
}

/** The message says it all for a person, apart from the fields that a handler adds to its own lines. */
function terminalLine(level: keyof Logger): Logger["info"] {
  const paint = (colour: number, text: string) => (process.stdout.hasColors() ? `\x1b[${colour}m${text}\x1b[0m` : text);
  return (fields, message) => {
    const { source, jobId, jobName, queue, worker, attempt, refs, ...rest } = fields as Record<string, unknown>;
    const extra = Object.keys(rest).length > 0 ? ` ${JSON.stringify(rest)}` : "";
    const text = source === "handler" ? `${jobName} ${jobId}: ${message}${extra}` : message;
    const time = new Date().toTimeString().slice(0, 8);
    process.stdout.write(
      `${paint(90, time)} ${paint(colours[level], level.padEnd(5))} ${text.replace(/\p{Cc}+/gu, " ")}\n`,
    );
  };
}
