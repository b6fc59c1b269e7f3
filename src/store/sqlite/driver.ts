import type Sqlite from "better-sqlite3";
import { DatabaseUnavailableError, JobwardenError, messageOf, UsageError } from "../../core/errors.js";
import { findInstalled } from "../installed.js";

/** Loads better-sqlite3 on first use, so that a PostgreSQL user needs neither it nor a compiler. */
export function loadDriver(): typeof Sqlite {
  const require = findInstalled("better-sqlite3");
  if (!require) {
    throw new UsageError(
      'SQLite needs the package better-sqlite3, which is not installed. Run "npm install better-sqlite3". ' +
        "A bundle needs it in a node_modules beside it.",
    );
  }
  const { version } = require("better-sqlite3/package.json") as { version: string };
  // That pair ends the process with a segmentation fault as soon as a file is opened.
  if (Number.parseInt(version, 10) >= 13 && Number.parseInt(process.versions.node, 10) < 22) {
    throw new UsageError(
      `better-sqlite3 ${version} needs Node.js 22. Upgrade Node.js, or run "npm install better-sqlite3@12".`,
    );
  }
  return require("better-sqlite3") as typeof Sqlite;
}

function codeOf(error: unknown): string {
  const code = (error as { code?: unknown } | null)?.code;
  return typeof code === "string" ? code : "";
}

export function isBusy(error: unknown): boolean {
  return codeOf(error).startsWith("SQLITE_BUSY");
}

/** Words the driver's errors for people. Any other error is returned as it is. */
export function sqliteFault(path: string, cause: unknown): unknown {
  const code = codeOf(cause);
  if (!code.startsWith("SQLITE_")) return cause;
  if (isBusy(cause)) {
    return new DatabaseUnavailableError(`Another process has kept ${path} locked for 10 s. Nothing was written.`, {
      cause,
    });
  }
  if (code === "SQLITE_NOTADB") {
    return new UsageError(`${path} is not a SQLite database. It was left as it is; check the path.`, { cause });
  }
  if (/^SQLITE_(CANTOPEN|READONLY|PERM)/.test(code)) {
    return new UsageError(
      `Could not open ${path} for writing: ${messageOf(cause)}. Check the path and its permissions.`,
      {
        cause,
      },
    );
  }
  const Fault = /^SQLITE_(FULL|IOERR|NOMEM)/.test(code) ? DatabaseUnavailableError : JobwardenError;
  return new Fault(`The database ${path} refused a statement: ${messageOf(cause)}.`, { cause });
}
