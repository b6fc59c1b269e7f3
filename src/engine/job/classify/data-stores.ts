// Prisma, PostgREST, MySQL, MongoDB and Redis. PostgreSQL's and SQLite's own codes are in `sql.ts`.
import { bodyOf, statusOf, waitOf } from "./answer.js";
import {
  type Classification,
  codeTable,
  type ErrorRule,
  noEffect,
  overloaded,
  patternTable,
  permanent,
  transient,
  withCode,
} from "./classification.js";
import { byServerMessage, classifySqliteCode, classifySqlState } from "./sql.js";
import { read, readList, readText } from "./thrown.js";

// Prisma's own codes, beside the names that its driver adapters give the same failures.
const byPrismaCode = codeTable([
  ["P1001 DatabaseNotReachable", transient("network", noEffect)],
  ["P1017 ConnectionClosed", transient("network")],
  ["P1002 P1008 SocketTimeout", transient("timeout", { overload: true })],
  ["P2024", transient("timeout", overloaded)],
  ["P2034", transient("conflict", noEffect)],
  ["P2037", transient("unavailable", overloaded)],
  ["P2002", permanent("conflict", noEffect)],
  ["P2000 P2003 P2004 P2006 P2007 P2011 P2012 P2014 P2020 P2023", permanent("validation", noEffect)],
  ["P1003 P2001 P2015 P2018 P2021 P2022 P2025", permanent("not-found", noEffect)],
  ["P1000 P1010 P1011 TlsConnectionError", permanent("auth", noEffect)],
]);

export const prismaRule: ErrorRule = (error) => {
  const name = readText(error, "name");
  if (name === "DriverAdapterError") return classifyAdapterError(error);
  if (name === "PrismaClientValidationError") return permanent("validation", noEffect);
  if (!name.startsWith("PrismaClient")) return undefined;
  const code = readText(error, "code") || readText(error, "errorCode");
  // One code covers a transaction that ran out of time and one that the program used after its end.
  if (code === "P2028" && /timeout|expired|given time/i.test(readText(error, "message"))) {
    return transient("timeout", { ...overloaded, code });
  }
  // A raw query's code says nothing. Before driver adapters, the database's own code is in `meta`.
  if (code === "P2010") return classifySqlState(readText(error, "meta", "code"), readText(error, "meta", "message"));
  // Prisma's own engine passes on what a pooler says with no code.
  return code === "" ? byServerMessage(readText(error, "message")) : withCode(byPrismaCode.get(code), code);
};

function classifyAdapterError(error: unknown): Classification | undefined {
  const details = read(error, "cause");
  const original = readText(details, "originalCode");
  const message = readText(details, "originalMessage");
  const kind = readText(details, "kind");
  return (
    classifySqliteCode(original, message) ??
    classifySqlState(original, message) ??
    withCode(byPrismaCode.get(kind), kind)
  );
}

/** Supabase's database API, whose codes say more than its HTTP status. Whole codes, and their groups by the first digit. */
const byPostgrestCode = codeTable([
  ["PGRST0", transient("unavailable", noEffect)],
  ["PGRST003", transient("timeout", overloaded)],
  ["PGRST1", permanent("validation", noEffect)],
  // `single()` did not find exactly one row; a table, column or function is missing.
  ["PGRST116 PGRST2", permanent("not-found", noEffect)],
  ["PGRST3", permanent("auth", noEffect)],
]);

export const postgrestRule: ErrorRule = (error, now) => {
  const account = [error, bodyOf(error)].find(
    (found) => read(found, "details") !== undefined && read(found, "hint") !== undefined,
  );
  const code = readText(account, "code");
  const match = code.startsWith("PGRST")
    ? withCode(byPostgrestCode.get(code) ?? byPostgrestCode.get(code.slice(0, 6)), code)
    : classifySqlState(code, readText(account, "message"));
  // A function can raise a code of its own and choose the status.
  if (match === undefined || (match.kind === "unknown" && statusOf(error) !== undefined)) return undefined;
  return { ...match, retryAfterMs: waitOf(error, now) };
};

/** By number, since MySQL and MariaDB file most errors under the SQLSTATEs HY000 and 42000. */
const byMysqlNumber = codeTable([
  // A lock that timed out, a deadlock, NOWAIT, and a table that changed under a statement.
  ["1205 1213 3572 1412 1615", transient("conflict", noEffect)],
  // Out of memory, connections or disk.
  ["1037 1040 1041 1114 1203 1226", transient("unavailable", overloaded)],
  ["3024", transient("timeout", overloaded)],
  // Read-only, as during a failover.
  ["1290 1792 1836", transient("unavailable", noEffect)],
  // Shut down, interrupted, or dropped for being idle.
  ["1053 1317 4031", transient("unavailable")],
  ["1044 1045 1142 1143", permanent("auth", noEffect)],
  ["1049 1054 1146", permanent("not-found", noEffect)],
  ["1062", permanent("conflict", noEffect)],
  // A packet that is too large, and values that a column refuses.
  ["1153 1265 1364 1366 3819", permanent("validation", noEffect)],
]);

const byMysqlStateClass = codeTable([
  ["08", transient("network")],
  ["22 23 45", permanent("validation", noEffect)],
  ["28", permanent("auth", noEffect)],
  ["42", permanent("bug", noEffect)],
]);

const byMysqlClientCode = codeTable([
  ["PROTOCOL_CONNECTION_LOST", transient("network")],
  ["PROTOCOL_SEQUENCE_TIMEOUT", transient("timeout", { overload: true })],
  ["POOL_CONNLIMIT POOL_ENQUEUELIMIT", transient("unavailable", overloaded)],
]);

export const mysqlRule: ErrorRule = (error) => {
  const number = read(error, "errno");
  const state = read(error, "sqlState");
  if (typeof number === "number" && typeof state === "string") {
    return withCode(byMysqlNumber.get(String(number)) ?? byMysqlStateClass.get(state.slice(0, 2)), `MySQL ${number}`);
  }
  if (readText(error, "message") === "Can't add new command when connection is in closed state") {
    return transient("network", { ...noEffect, code: "MySQL connection lost" });
  }
  const code = readText(error, "code");
  return withCode(byMysqlClientCode.get(code), code);
};

/** The server's numbers, and the names that the driver sets as text. */
const byMongoCode = codeTable([
  ["11000", permanent("conflict", noEffect)],
  ["13 18", permanent("auth", noEffect)],
  ["121", permanent("validation", noEffect)],
  ["112", transient("conflict", noEffect)],
  ["50 262 MongoOperationTimeoutError", transient("timeout", { overload: true })],
  // A primary is stepping down or shutting down.
  ["91 189 10107 11600 11602 13435 13436", transient("unavailable")],
  ["MongoServerSelectionError", transient("network", noEffect)],
  ["MongoNetworkError", transient("network")],
  ["MongoNetworkTimeoutError", transient("timeout")],
]);

/** The driver's own advice. A commit in doubt comes first, since an error can have several labels. */
const byMongoLabel = codeTable([
  ["UnknownTransactionCommitResult RetryableWriteError", transient("unavailable")],
  ["TransientTransactionError", transient("conflict", noEffect)],
]);

export const mongoRule: ErrorRule = (error) => {
  if (read(error, "errorLabels") === undefined) return undefined;
  const number = read(error, "code");
  const key = typeof number === "number" ? String(number) : readText(error, "name");
  const labels = readList(error, "errorLabels", 10);
  const match = byMongoCode.get(key) ?? [...byMongoLabel].find(([label]) => labels.includes(label))?.[1];
  return withCode(match, typeof number === "number" ? `MongoDB ${number}` : key);
};

// ioredis and node-redis give no codes. A server's refusal starts with a word in capitals, and the rest are sentences.
const byRedisFirstWord = codeTable([
  ["LOADING BUSY TRYAGAIN CLUSTERDOWN MASTERDOWN READONLY MISCONF NOREPLICAS", transient("unavailable", noEffect)],
  ["OOM", transient("unavailable", overloaded)],
  ["NOAUTH WRONGPASS NOPERM", permanent("auth", noEffect)],
  ["WRONGTYPE CROSSSLOT", permanent("bug", noEffect)],
]);

const redisConnection = { code: "Redis connection" };

const byRedisMessage = patternTable([
  [/^ERR max number of clients reached/, transient("unavailable", { ...overloaded, ...redisConnection })],
  [
    /^ERR (unknown command|wrong number of arguments|syntax error)/,
    permanent("bug", { ...noEffect, code: "Redis ERR" }),
  ],
  // The command may have been sent before the connection ended.
  [/^(Connection is closed\.|Socket closed unexpectedly)$/, transient("network", redisConnection)],
  [/^Reached the max retries per request limit/, transient("network", redisConnection)],
  [/^(Stream isn't writeable and|The client is offline$)/, transient("network", { ...noEffect, ...redisConnection })],
  [/^Command timed out($| after \d+ms waiting for a reply)/, transient("timeout", { code: "Redis command" })],
]);

export const redisRule: ErrorRule = (error) => {
  const message = readText(error, "message");
  const word = /^([A-Z]{3,11}) /.exec(message)?.[1] ?? "";
  return withCode(byRedisFirstWord.get(word), `Redis ${word}`) ?? byRedisMessage(message);
};
