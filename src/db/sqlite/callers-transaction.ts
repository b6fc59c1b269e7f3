import { realpathSync } from "node:fs";
import type Sqlite from "better-sqlite3";
import { DatabaseUnavailableError, UsageError } from "../../base/errors.js";
import { sql } from "../sql.js";
import type { SyncTransaction } from "../store.js";
import { hasMethod, type JoiningCall, readTransaction } from "../transaction.js";
import { driveSync, type Work } from "../work.js";
import { type Execute, executorOn, isBusy, loadDriver, sqliteFault } from "./driver.js";

const MAX_PREPARED = 100;

/** The tables' prefix, the version of them that this code needs, and how to read the one that the file is at: 0 if it has none. */
interface Schema {
  name: string;
  needed: number;
  version(): Work<number>;
}

/** Joins transactions that the application has open on its own connections to the file, and changes no setting of those. */
export function callersTransactions(path: string, schema: Schema): (tx: unknown, call: JoiningCall) => SyncTransaction {
  const known = new WeakMap<Sqlite.Database, Execute>();

  return (tx, call) => {
    const db = readDatabase(tx, call);
    let execute = known.get(db);
    if (!execute) {
      requireSameFile(db, path);
      requireSameBuild(db);
      execute = executorFor(db, path, schema.name);
      known.set(db, execute);
    }
    lockForWriting(execute, path, schema);
    return (work) => inSavepoint(db, execute, work);
  };
}

function readDatabase(tx: unknown, call: JoiningCall): Sqlite.Database {
  const { handle } = readTransaction(tx);
  if (!hasMethod(handle, "pragma")) {
    throw new UsageError(
      `${call}Sync needs { tx }: the better-sqlite3 Database on which your transaction is open, or fromDrizzle(tx). ` +
        `Outside a transaction, use ${call}.`,
    );
  }
  const db = handle as Sqlite.Database;
  if (db.inTransaction) return db;
  throw new UsageError(
    `tx is in no open transaction. Call ${call}Sync inside db.transaction(() => …), with no await before it.`,
  );
}

/** An attached file will not do: in WAL mode a commit is atomic for each file by itself. */
function requireSameFile(db: Sqlite.Database, path: string): void {
  const [{ file }] = db.pragma("database_list") as [{ file: string }];
  if (file !== "" && realPath(file) === realPath(path)) return;
  throw new UsageError(
    `tx is on ${file || "a database in memory"} and the jobs are in ${path === ":memory:" ? "memory" : path}. ` +
      "One transaction needs both in one file: give the warden your application's file as its database.",
  );
}

function realPath(path: string): string {
  try {
    return realpathSync.native(path);
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === "ENOENT") return path;
    throw error;
  }
}

/** File locks belong to the process, so two copies of SQLite in it do not keep each other out, and lose rows. */
function requireSameBuild(db: Sqlite.Database): void {
  const Database = loadDriver();
  const ours = new Database(":memory:");
  // Each loaded binary has a statement class of its own, also under the same JavaScript with `nativeBinding`.
  const same = ours.prepare("select 1").constructor === db.prepare("select 1").constructor;
  ours.close();
  if (same) return;
  throw new UsageError(
    "tx comes from another build of SQLite than the better-sqlite3 that jobwarden loads. Two builds in one process " +
      'corrupt a file that they share. Make "npm ls better-sqlite3" show one copy, and leave nativeBinding unset.',
  );
}

/** A write comes first, because SQLite waits for the lock only in a transaction that has not read yet. */
function lockForWriting(execute: Execute, path: string, schema: Schema): void {
  try {
    execute(sql`delete from jobwarden.migrations where false`);
  } catch (error) {
    if (error instanceof DatabaseUnavailableError || driveSync(schema.version(), execute) > 0) throw error;
  }
  if (driveSync(schema.version(), execute) >= schema.needed) return;
  throw new UsageError(
    `The jobwarden tables in ${path} are missing or out of date, and your transaction is no place to make them. ` +
      'Call "await warden.migrate()" once at start-up.',
  );
}

/** A caller that catches an error and commits gets none of the work's writes. */
function inSavepoint<T>(db: Sqlite.Database, execute: Execute, work: Work<T>): T {
  execute(sql`savepoint jobwarden`);
  try {
    const result = driveSync(work, execute);
    execute(sql`release jobwarden`);
    return result;
  } catch (error) {
    // After some errors, such as a full disk, SQLite has rolled everything back.
    if (db.inTransaction) db.exec("rollback to jobwarden; release jobwarden");
    throw error;
  }
}

function executorFor(db: Sqlite.Database, path: string, schema: string): Execute {
  // Only our own connection has that function. Workers in every process see this one's commit by `data_version`.
  const execute = executorOn(db, schema, MAX_PREPARED, (text) => text.replaceAll("jobwarden_notify(", "("));
  return (statement) => {
    try {
      return execute(statement);
    } catch (cause) {
      if (!isBusy(cause)) throw sqliteFault(path, cause);
      throw new DatabaseUnavailableError(
        `Your transaction could not get the write lock of ${path}. Nothing was stored. One that reads before it ` +
          'writes must begin as immediate: db.transaction(…).immediate(), or { behavior: "immediate" } in Drizzle.',
        { cause },
      );
    }
  };
}
