import { DatabaseUnavailableError, JobwardenError, messageOf, UsageError } from "../../core/errors.js";
import { scrub } from "../../core/redact.js";

const READ_ONLY = "25006";
/** pg gives these no SQLSTATE, and PgBouncer gives all of its own the same one. */
const REFUSED_LOGIN = /^SASL|support SSL|certificate|authentication failed|^no such (user|database)/;

/** An open connection broke, went silent, or was left read-only by a failover. */
export class ConnectionLostError extends DatabaseUnavailableError {
  readonly mayHaveCommitted: boolean;

  constructor(location: string, cause: unknown, whileCommitting: boolean) {
    const readOnly = sqlState(cause) === READ_ONLY;
    const doubt = whileCommitting ? " The change may or may not have been saved." : "";
    super(
      readOnly
        ? `The database at ${location} is read-only. Wait for its failover to end, or check that the URL names the primary.`
        : `Lost the connection to the database at ${location}: ${reason(cause)}.${doubt}`,
      { cause },
    );
    this.mayHaveCommitted = whileCommitting && !readOnly;
  }
}

/** The SQLSTATE of an error that the server sent. A socket's code such as EPIPE has five characters too. */
function sqlState(error: unknown): string | undefined {
  const { severity, code } = (error ?? {}) as { severity?: unknown; code?: unknown };
  return severity !== undefined && typeof code === "string" ? code : undefined;
}

function reason(error: unknown): string {
  return scrub(messageOf(error)).replace(/\.$/, "");
}

/** Also true after a failover has left the connection read-only. */
export function breaksConnection(error: unknown): boolean {
  const state = sqlState(error);
  return state === undefined || state === READ_ONLY || /^(08|57P|25P03)/.test(state);
}

/** A lock wait ran out, or a deadlock was broken. The transaction rolled back and can be repeated. */
export function isLockConflict(error: unknown): boolean {
  return hasState(error, /^(55P03|40P01|40001)$/);
}

/** Nothing was written, and a new connection may reach the new primary. */
export function isReadOnly(error: unknown): boolean {
  return error instanceof JobwardenError && sqlState(error.cause) === READ_ONLY;
}

export function isDeadlock(error: unknown): boolean {
  return hasState(error, /^(40P01|40001)$/);
}

function hasState(error: unknown, states: RegExp): boolean {
  return error instanceof JobwardenError && states.test(sqlState(error.cause) ?? "");
}

export function connectFault(location: string, cause: unknown): JobwardenError {
  // A wrong login, a missing database or a certificate that does not fit: waiting mends none of them.
  if (/^(28|3D|42)/.test(sqlState(cause) ?? "") || REFUSED_LOGIN.test(messageOf(cause))) {
    return new UsageError(
      `Could not log in to the database at ${location}: ${reason(cause)}. Check the database URL.`,
      {
        cause,
      },
    );
  }
  return new DatabaseUnavailableError(`Could not reach the database at ${location}: ${reason(cause)}.`, { cause });
}

export function statementFault(location: string, cause: unknown): JobwardenError {
  const Fault = /^(53|57|58)/.test(sqlState(cause) ?? "") ? DatabaseUnavailableError : JobwardenError;
  return new Fault(`The database at ${location} refused a statement: ${reason(cause)}.`, { cause });
}
