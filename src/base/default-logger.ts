import picocolors from "picocolors";
import { type DestinationStream, pino } from "pino";
import { UsageError } from "./errors.js";
import { type Logger, silentLogger } from "./logger.js";
import { maskSpans } from "./secrets/spans.js";
import { processCopies, readProcessSecrets } from "./secrets/variables.js";
import { escapeMarks, plain } from "./text.js";

const levels = ["debug", "info", "warn", "error"] as const;
const colours = { debug: "gray", info: "green", warn: "yellow", error: "red" } as const;

export function readLogger(value: unknown): Logger {
  // An application may delete a secret from its environment once it has started.
  readProcessSecrets();
  if (value === false) return silentLogger;
  if (value === undefined) return masked(defaultLogger());
  if (levels.some((level) => typeof (value as Partial<Logger> | null)?.[level] !== "function")) {
    throw new UsageError("logger must be false, or an object with pino's methods debug, info, warn and error.");
  }
  return masked(guarded(value as Logger));
}

/** The last net, for a line that quotes what a driver or a library has said. */
function masked(logger: Logger): Logger {
  return loggerOf((level) => (fields, message) => {
    logger[level](fields, maskSpans(message, processCopies().find(message)));
  });
}

/** A logger that throws must not take a job's outcome with it. */
function guarded(logger: Logger): Logger {
  let warned = false;
  return loggerOf((level) => (fields, message) => {
    try {
      // Nothing says how this logger prints, so the marks that a terminal acts on are escaped before it gets them.
      logger[level](fields, escapeMarks(message));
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
  if (!process.stdout.isTTY) return jsonLogger({ write: (line) => process.stdout.write(escapeMarks(line)) });
  return { ...loggerOf(terminalLine), ...(lowestLevel() !== "debug" && { debug: silentLogger.debug }) };
}

export function jsonLogger(destination: DestinationStream): Logger {
  return pino({ level: lowestLevel(), timestamp: pino.stdTimeFunctions.isoTime }, destination);
}

function lowestLevel(): "debug" | "info" {
  return process.env.JOBWARDEN_LOG_LEVEL === "debug" ? "debug" : "info";
}

/** The message says it all for a person, apart from the fields that a handler adds to its own lines. */
function terminalLine(level: keyof Logger): Logger["info"] {
  return (fields, message) => {
    const { source, jobId, jobName, queue, worker, attempt, refs, ...rest } = fields as Record<string, unknown>;
    const extra = Object.keys(rest).length > 0 ? ` ${JSON.stringify(rest)}` : "";
    const text = source === "handler" ? `${jobName} ${jobId}: ${message}${extra}` : message;
    const time = new Date().toTimeString().slice(0, 8);
    const paint = picocolors.createColors(process.stdout.hasColors());
    process.stdout.write(`${paint.gray(time)} ${paint[colours[level]](level.padEnd(5))} ${plain(text)}\n`);
  };
}
