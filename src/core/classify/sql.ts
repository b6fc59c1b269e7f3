import { read, readText } from "./thrown.js";
import {
  noEffect,
  permanent,
  type Rule,
  transient,
  unrecognised,
  type Verdict,
  verdictTable,
  withCode,
} from "./verdict.js";

const overloaded = { ...noEffect, overload: true };

/** Whole SQLSTATEs, and two-character classes for the codes that are not listed. */
const bySqlState = verdictTable([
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
  ["XX", permanent("other", noEffect)],
]);

export function verdictForSqlState(state: string, message: string): Verdict | undefined {
  if (!/^[0-9A-Z]{5}$/.test(state)) return undefined;
  if (state === "08P01") return withCode(protocolViolation(message), "SQLSTATE 08P01");
  const verdict = bySqlState.get(state) ?? bySqlState.get(state.slice(0, 2)) ?? { ...unrecognised, ...noEffect };
  return withCode(verdict, `SQLSTATE ${state}`);
}

// pg gives its own timeouts and lost connections a message and nothing else.
const connectTimeout = transient("timeout", { ...overloaded, code: "pg connect" });
const connectionLost = transient("network", { code: "pg connection lost" });
const byPgMessage: [RegExp, Verdict][] = [
  [/^timeout exceeded when trying to connect/, connectTimeout],
  [/^(Connection terminated due to connection timeout|timeout expired$)/, connectTimeout],
  [/^Query read timeout/, transient("timeout", { overload: true, code: "pg query" })],
  [/^Connection terminated/, connectionLost],
  [/^Client (has encountered a connection error|was closed) and is not queryable/, connectionLost],
];

export const postgresRule: Rule = (error) => {
  const message = readText(error, "message");
  // EPIPE has five characters too, so the code alone does not make a SQLSTATE.
  if (readText(error, "severity") === "") return byPgMessage.find(([pattern]) => pattern.test(message))?.[1];
  return verdictForSqlState(readText(error, "code"), message);
};

/** PostgreSQL uses this one code for a wrong number of parameters, and PgBouncer for most of its troubles. */
function protocolViolation(message: string): Verdict {
  if (message.startsWith("bind message")) return permanent("bug", noEffect);
  if (message.includes("authentication failed")) return permanent("auth", noEffect);
  const poolIsFull = /^(no more connections allowed|query_wait_timeout)/.test(message);
  return poolIsFull ? transient("unavailable", overloaded) : transient("network");
}

const sqliteCodes: [number: number, name: string, verdict: Verdict][] = [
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
export function verdictForSqliteCode(code: unknown, message: string): Verdict | undefined {
  const primary =
    typeof code === "number" ? code & 0xff : /^SQLITE_([A-Z]+)/.exec(typeof code === "string" ? code : "")?.[1];
  const row = sqliteCodes.find(([number, name]) => primary === number || primary === name);
  if (row === undefined) return undefined;
  const [, name, verdict] = row;
  const found = { ...verdict, code: `SQLITE_${name}` };
  if (/^no such (table|column)/.test(message)) return { ...found, class: "not-found" };
  return message.startsWith("UNIQUE constraint failed") ? { ...found, class: "conflict" } : found;
}

export const sqliteRule: Rule = (error) => {
  const code = readText(error, "code");
  return verdictForSqliteCode(code === "ERR_SQLITE_ERROR" ? read(error, "errcode") : code, readText(error, "message"));
};
