import { DatabaseUnavailableError, JobwardenError } from "../base/errors.js";

/** The SQLSTATE classes and SQLite codes that blame a statement or its data. 42501 is a lost privilege. */
const STATEMENT_FAULT = /^((?!42501)(0A|21|22|23|42|54)\w{3}$|SQLITE_(ERROR|CONSTRAINT|MISMATCH|RANGE|TOOBIG))/;

/** True for an error that says nothing about the database's health. */
export function isCodeFault(error: unknown): boolean {
  if (!(error instanceof JobwardenError)) return true;
  const code = (error.cause as { code?: unknown } | null | undefined)?.code;
  if (typeof code === "string") return STATEMENT_FAULT.test(code);
  return !(error instanceof DatabaseUnavailableError) && error.cause === undefined;
}
