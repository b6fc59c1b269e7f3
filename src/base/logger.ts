type LogMethod = (fields: object, message: string) => void;

/** What jobwarden needs from a logger. pino fits as it is. */
export interface Logger {
  /** Gets detail that helps to trace a fault. */
  debug: LogMethod;
  /** Gets the ordinary course of events. */
  info: LogMethod;
  /** Gets what may need attention. */
  warn: LogMethod;
  /** Gets what has failed. */
  error: LogMethod;
}

const ignore = (): void => {};

export const silentLogger: Logger = { debug: ignore, info: ignore, warn: ignore, error: ignore };
