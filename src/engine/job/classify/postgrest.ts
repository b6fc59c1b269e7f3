// Supabase's database API. Its errors hold PostgreSQL's code or one of its own, and say more than the HTTP status.
import { bodyOf, statusOf, waitOf } from "./answer.js";
import { verdictForSqlState } from "./sql.js";
import { read, readText } from "./thrown.js";
import { noEffect, permanent, type Rule, transient, verdictTable, withCode } from "./verdict.js";

/** Whole codes, and their groups by the first digit. */
const byCode = verdictTable([
  ["PGRST0", transient("unavailable", noEffect)],
  ["PGRST003", transient("timeout", { ...noEffect, overload: true })],
  ["PGRST1", permanent("validation", noEffect)],
  // `single()` did not find exactly one row; a table, column or function is missing.
  ["PGRST116 PGRST2", permanent("not-found", noEffect)],
  ["PGRST3", permanent("auth", noEffect)],
]);

export const postgrestRule: Rule = (error, now) => {
  const account = [error, bodyOf(error)].find(
    (found) => read(found, "details") !== undefined && read(found, "hint") !== undefined,
  );
  const code = readText(account, "code");
  const verdict = code.startsWith("PGRST")
    ? withCode(byCode.get(code) ?? byCode.get(code.slice(0, 6)), code)
    : verdictForSqlState(code, readText(account, "message"));
  // A function can raise a code of its own and choose the status.
  if (verdict === undefined || (verdict.kind === "unknown" && statusOf(error) !== undefined)) return undefined;
  return { ...verdict, retryAfterMs: waitOf(error, now) };
};
