import { existsSync } from "node:fs";
import type Sqlite from "better-sqlite3";
import type { Logger } from "../../base/logger.js";
import { Connections } from "../../db/postgres/connections.js";
import { compile, type Sql } from "../../db/sql.js";
import { loadDriver, sqliteFault } from "../../db/sqlite/driver.js";
import type { Database } from "../../db/store.js";
import type { Target } from "../../db/target.js";
import { driveSync, rowReader, type Work } from "../../db/work.js";

/** A reader of a write-ahead log waits only while another process recovers or closes it. */
const BUSY_WAIT_MS = 2_000;

export const IN_MEMORY = ":memory:";

/**
 * Reads one snapshot and changes nothing. Unlike `Database.read`, it makes no file and no tables.
 * Null when there is no SQLite file.
 */
export async function inspect<T>(db: Database, target: Target, logger: Logger, work: () => Work<T>): Promise<T | null> {
  if (target.dialect === "postgres") {
    const connections = new Connections(target.location, target.options, logger);
    try {
      return await connections.transaction(work(), { mode: "read" });
    } finally {
      await connections.close();
    }
  }
  if (target.path === IN_MEMORY) return await db.read(work);
  return existsSync(target.path) ? readFile(target.path, work) : null;
}

function readFile<T>(path: string, work: () => Work<T>): T {
  let file: Sqlite.Database | undefined;
  try {
    // A read-only connection cannot delete the log's files as it closes, and would leave them behind under our user.
    const opened = new (loadDriver())(path, { fileMustExist: true, timeout: BUSY_WAIT_MS });
    file = opened;
    opened.exec("pragma query_only = on; begin");
    return driveSync(work(), (statement) => query(opened, statement));
  } catch (error) {
    throw sqliteFault(path, error);
  } finally {
    file?.close();
  }
}

function query(file: Sqlite.Database, statement: Sql): unknown[] {
  const { text, parameters } = compile(statement, "sqlite");
  const prepared = file.prepare<unknown[], unknown[]>(text).raw();
  return prepared.all(parameters).map(rowReader(prepared.columns().map(({ name }) => name)));
}
