import { read, readList, readText } from "./thrown.js";
import { noEffect, permanent, type Rule, transient, verdictTable, withCode } from "./verdict.js";

/** The server's numbers, and the names that the driver sets as text. */
const byCode = verdictTable([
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
const byLabel = verdictTable([
  ["UnknownTransactionCommitResult RetryableWriteError", transient("unavailable")],
  ["TransientTransactionError", transient("conflict", noEffect)],
]);

export const mongoRule: Rule = (error) => {
  if (read(error, "errorLabels") === undefined) return undefined;
  const number = read(error, "code");
  const key = typeof number === "number" ? String(number) : readText(error, "name");
  const labels = readList(error, "errorLabels", 10);
  const verdict = byCode.get(key) ?? [...byLabel].find(([label]) => labels.includes(label))?.[1];
  return withCode(verdict, typeof number === "number" ? `MongoDB ${number}` : key);
};
