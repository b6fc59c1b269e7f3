import { verdictForServerMessage, verdictForSqliteCode, verdictForSqlState } from "./sql.js";
import { read, readText } from "./thrown.js";
import { noEffect, permanent, type Rule, transient, type Verdict, verdictTable, withCode } from "./verdict.js";

// Prisma's own codes, beside the names that its driver adapters give the same failures.
const byCode = verdictTable([
  ["P1001 DatabaseNotReachable", transient("network", noEffect)],
  ["P1017 ConnectionClosed", transient("network")],
  ["P1002 P1008 SocketTimeout", transient("timeout", { overload: true })],
  ["P2024", transient("timeout", { ...noEffect, overload: true })],
  ["P2034", transient("conflict", noEffect)],
  ["P2037", transient("unavailable", { ...noEffect, overload: true })],
  ["P2002", permanent("conflict", noEffect)],
  ["P2000 P2003 P2004 P2006 P2007 P2011 P2012 P2014 P2020 P2023", permanent("validation", noEffect)],
  ["P1003 P2001 P2015 P2018 P2021 P2022 P2025", permanent("not-found", noEffect)],
  ["P1000 P1010 P1011 TlsConnectionError", permanent("auth", noEffect)],
]);

export const prismaRule: Rule = (error) => {
  const name = readText(error, "name");
  if (name === "DriverAdapterError") return adapterVerdict(error);
  if (name === "PrismaClientValidationError") return permanent("validation", noEffect);
  if (!name.startsWith("PrismaClient")) return undefined;
  const code = readText(error, "code") || readText(error, "errorCode");
  // One code covers a transaction that ran out of time and one that the program used after its end.
  if (code === "P2028" && /timeout|expired|given time/i.test(readText(error, "message"))) {
    return transient("timeout", { ...noEffect, overload: true, code });
  }
  // A raw query's code says nothing. Before driver adapters, the database's own code is in `meta`.
  if (code === "P2010") return verdictForSqlState(readText(error, "meta", "code"), readText(error, "meta", "message"));
  // Prisma's own engine passes on what a pooler says with no code.
  return code === "" ? verdictForServerMessage(readText(error, "message")) : withCode(byCode.get(code), code);
};

function adapterVerdict(error: unknown): Verdict | undefined {
  const details = read(error, "cause");
  const original = readText(details, "originalCode");
  const message = readText(details, "originalMessage");
  const kind = readText(details, "kind");
  return (
    verdictForSqliteCode(original, message) ?? verdictForSqlState(original, message) ?? withCode(byCode.get(kind), kind)
  );
}
