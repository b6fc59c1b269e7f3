import {
  type Classification,
  codeTable,
  type ErrorRule,
  noEffect,
  overloaded,
  patternTable,
  permanent,
  transient,
  unrecognised,
  withCode,
} from "./classification.js";
import { read, readText } from "./thrown.js";

/** Whole SQLSTATEs, and two-character classes for the codes that are not listed. */
const bySqlState = codeTable([
  ["40 55P03 55006", transient("conflict", noEffect)],
  ["53", transient("unavailable", overloaded)],
  ["57014", transient("timeout", overloaded)],
  ["25P03 25P04 57P05", transient("timeout", noEffect)],
  ["08001 08004", transient("network", noEffect)],
  ["57P03 25006 58", transient("unavailable", noEffect)],
  // The connection can end between a commit and its reply.
  ["08 40003", transient("network")],
  ["57P01 57P02", transient("unavailable")],
  ["22 23 54 P0001", permanent("validation", noEffect)],
  ["23505 23P01", permanent("conflict", noEffect)],
  ["28 42501", permanent("auth", noEffect)],
  ["42P01 42703 3D000 3F000 57P04", permanent("not-found", noEffect)],
  ["42 0A", permanent("bug", noEffect)],
  // A pooler has moved the session to a connection that lacks its prepared statement, or has one of that name.
  ["26000 42P05", transient("conflict", noEffect)],
  // The poolers of Supabase and Neon send their own troubles under this code, also after a commit.
  ["XX000", transient("unavailable")],
  ["XX", permanent("other", noEffect)],
]);

export function classifySqlState(state: string, message: string): Classification | undefined {
  if (!/^[0-9A-Z]{5}$/.test(state)) return undefined;
  const told = vagueStates.has(state) ? byServerMessage(message) : undefined;
  const match = told ?? bySqlState.get(state) ?? bySqlState.get(state.slice(0, 2)) ?? { ...unrecognised, ...noEffect };
  return withCode(match, `SQLSTATE ${state}`);
}

/** PostgreSQL, PgBouncer, Supavisor and Neon use each of these for several things, and only the words differ. */
const vagueStates = new Set(["08P01", "0A000", "53000", "XX000"]);

export const byServerMessage = patternTable([
  [/^bind message/, permanent("bug", noEffect)],
  [/authentication failed|Tenant or user not found/, permanent("auth", noEffect)],
  [/no more connections allowed|query_wait_timeout/, transient("unavailable", overloaded)],
  [/max client(s| connections) reached|Unable to check out/i, transient("unavailable", overloaded)],
  [/Couldn't connect to compute node/, transient("unavailable", noEffect)],
  [/exceeded the (compute time|data transfer) quota/, permanent("quota", noEffect)],
  // A migration has changed a table under a prepared statement.
  [/cached plan must not change result type/, transient("conflict", noEffect)],
]);

// pg and Knex give their own timeouts and lost connections a message and nothing else.
const connectTimeout = transient("timeout", { ...overloaded, code: "pg connect" });
const connectionLost = transient("network", { code: "pg connection lost" });
const byPgMessage = patternTable([
  [/^timeout exceeded when trying to connect/, connectTimeout],
  [/^(Connection terminated due to connection timeout|timeout expired$)/, connectTimeout],
  [/^Query read timeout/, transient("timeout", { overload: true, code: "pg query" })],
  [/^Connection terminated/, connectionLost],
  [/^Client (has encountered a connection error|was closed) and is not queryable/, connectionLost],
  [/^Knex: Timeout acquiring a connection/, transient("timeout", { ...overloaded, code: "pool timeout" })],
  [/^Defined query timeout of \d+ms exceeded/, transient("timeout", { overload: true, code: "query timeout" })],
]);

const byPostgresJsCode = codeTable([
  ["CONNECTION_CLOSED CONNECTION_DESTROYED", transient("network")],
  ["CONNECTION_ENDED", transient("network", noEffect)],
  ["CONNECT_TIMEOUT", transient("timeout", overloaded)],
  ["QUERY_TIMEOUT", transient("timeout", { overload: true })],
  ["UNDEFINED_VALUE NOT_TAGGED_CALL UNSAFE_TRANSACTION", permanent("bug", noEffect)],
  ["MAX_PARAMETERS_EXCEEDED", permanent("validation", noEffect)],
]);

export const postgresRule: ErrorRule = (error) => {
  const code = readText(error, "code");
  const message = readText(error, "message");
  // A pooler may send only the translated severity, which postgres.js keeps apart.
  const severity = readText(error, "severity") || readText(error, "severity_local");
  // EPIPE has five characters too, so the code alone does not make a SQLSTATE.
  if (severity === "") {
    return withCode(byPostgresJsCode.get(code), code) ?? byPgMessage(message);
  }
  // The server translates its messages, but not the name of the function that raised one.
  const isStalePlan = code === "0A000" && readText(error, "routine") === "RevalidateCachedQuery";
  if (isStalePlan) return transient("conflict", { ...noEffect, code: "SQLSTATE 0A000" });
  const match = classifySqlState(code, message);
  const endsSession = severity === "FATAL" || severity === "PANIC";
  if (!endsSession || (match && match.kind !== "unknown")) return match;
  return transient("unavailable", { code: match?.code ?? null });
};

/** Sequelize's errors that wrap no error of a driver. It sets these names as text, so minifying keeps them. */
const bySequelizeName = codeTable([
  ["SequelizeConnectionAcquireTimeoutError", transient("timeout", { ...overloaded, code: "pool timeout" })],
  ["SequelizeOptimisticLockError", transient("conflict", noEffect)],
  ["SequelizeValidationError", permanent("validation", noEffect)],
  ["SequelizeEmptyResultError", permanent("not-found", noEffect)],
]);

export const sequelizeRule: ErrorRule = (error) => bySequelizeName.get(readText(error, "name"));

const sqliteCodes: [number: number, name: string, match: Classification][] = [
  [1, "ERROR", permanent("bug", noEffect)],
  [3, "PERM", permanent("auth", noEffect)],
  [5, "BUSY", transient("conflict", noEffect)],
  [6, "LOCKED", transient("conflict", noEffect)],
  [7, "NOMEM", transient("unavailable", overloaded)],
  [8, "READONLY", permanent("auth", noEffect)],
  [10, "IOERR", transient("unavailable")],
  [11, "CORRUPT", permanent("other", noEffect)],
  [13, "FULL", transient("unavailable", overloaded)],
  [14, "CANTOPEN", permanent("not-found", noEffect)],
  [18, "TOOBIG", permanent("validation", noEffect)],
  [19, "CONSTRAINT", permanent("validation", noEffect)],
  [20, "MISMATCH", permanent("validation", noEffect)],
  [26, "NOTADB", permanent("other", noEffect)],
];

/** Takes a result code, plain or extended, by name (better-sqlite3, libsql) or by number (node:sqlite). */
export function classifySqliteCode(code: unknown, message: string): Classification | undefined {
  const primary =
    typeof code === "number" ? code & 0xff : /^SQLITE_([A-Z]+)/.exec(typeof code === "string" ? code : "")?.[1];
  const row = sqliteCodes.find(([number, name]) => primary === number || primary === name);
  if (row === undefined) return undefined;
  const [, name, match] = row;
  const found = { ...match, code: `SQLITE_${name}` };
  if (/^no such (table|column)/.test(message)) return { ...found, class: "not-found" };
  return message.startsWith("UNIQUE constraint failed") ? { ...found, class: "conflict" } : found;
}

export const sqliteRule: ErrorRule = (error) => {
  const code = readText(error, "code");
  return classifySqliteCode(code === "ERR_SQLITE_ERROR" ? read(error, "errcode") : code, readText(error, "message"));
};
