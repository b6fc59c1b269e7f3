import { read, readText } from "./thrown.js";
import { noEffect, permanent, type Rule, transient, verdictTable, withCode } from "./verdict.js";

const overloaded = { ...noEffect, overload: true };

/** By number, since MySQL and MariaDB file most errors under the SQLSTATEs HY000 and 42000. */
const byNumber = verdictTable([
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

const byStateClass = verdictTable([
  ["08", transient("network")],
  ["22 23 45", permanent("validation", noEffect)],
  ["28", permanent("auth", noEffect)],
  ["42", permanent("bug", noEffect)],
]);

const byClientCode = verdictTable([
  ["PROTOCOL_CONNECTION_LOST", transient("network")],
  ["PROTOCOL_SEQUENCE_TIMEOUT", transient("timeout", { overload: true })],
  ["POOL_CONNLIMIT POOL_ENQUEUELIMIT", transient("unavailable", overloaded)],
]);

export const mysqlRule: Rule = (error) => {
  const number = read(error, "errno");
  const state = read(error, "sqlState");
  if (typeof number === "number" && typeof state === "string") {
    return withCode(byNumber.get(String(number)) ?? byStateClass.get(state.slice(0, 2)), `MySQL ${number}`);
  }
  if (readText(error, "message") === "Can't add new command when connection is in closed state") {
    return transient("network", { ...noEffect, code: "MySQL connection lost" });
  }
  const code = readText(error, "code");
  return withCode(byClientCode.get(code), code);
};
