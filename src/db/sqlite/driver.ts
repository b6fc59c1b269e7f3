import type Sqlite from "better-sqlite3";
import { DatabaseUnavailableError, JobwardenError, messageOf, UsageError } from "../../base/errors.js";
import { findInstalled } from "../installed.js";
import { compile, type Sql } from "../sql.js";
import { rowReader } from "../work.js";

export type Execute = (statement: Sql) => unknown[];

/** Loads better-sqlite3 on first use, so that a PostgreSQL user needs neither it nor a compiler. */
export function loadDriver(): typeof Sqlite {
  const require = findInstalled("better-sqlite3");
  if (!require) {
    throw new UsageError(
      'SQLite needs the package better-sqlite3, which is not installed. Run "npm install better-sqlite3". ' +
        "A bundle needs it in a node_modules beside it.",
      { code: "database-unusable" },
    );
  }
  const { version } = require("better-sqlite3/package.json") as { version: string };
  requireFittingNode(version, process.versions);
  return require("better-sqlite3") as typeof Sqlite;
}

/** Version 13 is built for Node-API 10. Without it, opening a file ends the process with a segmentation fault. */
export function requireFittingNode(driverVersion: string, { node, napi }: { node: string; napi?: string }): void {
  if (Number.parseInt(driverVersion, 10) < 13 || Number(napi) >= 10) return;
  throw new UsageError(
    `better-sqlite3 ${driverVersion} crashes on Node.js ${node}: it needs Node-API 10, which came with Node.js 22.14. ` +
      'Upgrade Node.js, or run "npm install better-sqlite3@12".',
    { code: "database-unusable" },
  );
}

/** Runs statements on a connection, and keeps up to `most` of them prepared. */
export function executorOn(
  db: Sqlite.Database,
  schema: string,
  most: number,
  rewrite = (text: string) => text,
): Execute {
  const prepared = new Map<string, (parameters: unknown[]) => unknown[]>();

  function prepare(text: string) {
    // An application may have told its own connection to give integers as BigInts.
    const statement = db.prepare<unknown[], unknown[]>(rewrite(text)).safeIntegers(false);
    const columns = statement.reader ? statement.raw().columns() : null;
    const readRow = columns && rowReader(columns.map(({ name }) => name));
    const execute = (parameters: unknown[]) => {
      if (readRow) return statement.all(parameters).map(readRow);
      statement.run(parameters);
      return [];
    };
    if (prepared.size >= most) prepared.clear();
    prepared.set(text, execute);
    return execute;
  }

  return (statement) => {
    const { text, parameters } = compile(statement, "sqlite", schema);
    return (prepared.get(text) ?? prepare(text))(parameters);
  };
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
    return new UsageError(`${path} is not a SQLite database. It was left as it is; check the path.`, {
      cause,
      code: "database-unusable",
    });
  }
  if (/^SQLITE_(CANTOPEN|READONLY|PERM)/.test(code)) return cannotOpen(path, cause);
  const Fault = /^SQLITE_(FULL|IOERR|NOMEM)/.test(code) ? DatabaseUnavailableError : JobwardenError;
  return new Fault(`The database ${path} refused a statement: ${messageOf(cause)}.`, { cause });
}

export function cannotOpen(path: string, cause: unknown): UsageError {
  const message = `Could not open ${path} for writing: ${messageOf(cause)}. Check the path and its permissions.`;
  return new UsageError(message, { cause, code: "database-unusable" });
}
