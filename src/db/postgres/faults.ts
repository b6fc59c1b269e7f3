import { DatabaseUnavailableError, JobwardenError, messageOf, UsageError } from "../../base/errors.js";
import { scrub } from "../../base/secrets/scrub.js";

const READ_ONLY = "25006";
/** The one state that PgBouncer gives to all errors of its own. */
const FROM_PGBOUNCER = "08P01";
/** Poolers such as Supabase's and Neon's send XX000 when they lose the server, also after it has committed. */
const LOST_CONNECTION = /^(08|57P|25P03|40003|XX000)/;
/** For errors whose code says nothing: those of pg itself, which have none, and those of PgBouncer. */
const REFUSED_LOGIN = /^SASL|support SSL|SSL required|sslrootcert|authentication failed|^no such (user|database)/;

const UNKNOWN_ISSUER =
  /^(DEPTH_ZERO_SELF_SIGNED_CERT|SELF_SIGNED_CERT_IN_CHAIN|UNABLE_TO_(VERIFY_LEAF_SIGNATURE|GET_ISSUER_CERT(_LOCALLY)?)|CERT_(UNTRUSTED|SIGNATURE_FAILURE)|INVALID_CA)$/;

/** Ways out of faults in the certificates, by the codes that Node's TLS gives them. The first that matches counts. */
const tlsRemedies: readonly (readonly [RegExp, string])[] = [
  [
    UNKNOWN_ISSUER,
    "Download your host's CA certificate, and name its file in the URL: sslmode=verify-full&sslrootcert=PATH. " +
      "If the host has none, sslmode=no-verify encrypts without checking who answers.",
  ],
  [
    /^(ERR_TLS_CERT_ALTNAME_INVALID|HOSTNAME_MISMATCH)$/,
    "Use a host name that the certificate lists. " +
      "To check only its CA, write uselibpqcompat=true&sslmode=verify-ca&sslrootcert=PATH in the URL.",
  ],
  [
    /^CERT_(HAS_EXPIRED|NOT_YET_VALID|REVOKED)$/,
    "Check this machine's clock, and whether the server's certificate or the sslrootcert file needs renewing.",
  ],
  [
    /^(ERR_OSSL_|ERR_SSL_.*ALERT_.*(CERTIFICATE|UNKNOWN_CA)|CERT_|INVALID_PURPOSE$|PATH_LENGTH_EXCEEDED$)/,
    "Check the files that sslrootcert, sslcert and sslkey name in the URL.",
  ],
];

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

export function reason(error: unknown): string {
  return scrub(messageOf(error)).replace(/\.$/, "");
}

/** Also true after a failover has left the connection read-only. */
export function breaksConnection(error: unknown): boolean {
  const state = sqlState(error);
  return state === undefined || state === READ_ONLY || endsSession(error);
}

/** The server or a pooler says that the session is over, so nobody knows what became of the statement. */
export function endsSession(error: unknown): boolean {
  const { severity } = (error ?? {}) as { severity?: unknown };
  return severity === "FATAL" || severity === "PANIC" || LOST_CONNECTION.test(sqlState(error) ?? "");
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
  // A standby ends a session with FATAL 40001, which is no reason to send a write again.
  if (error instanceof ConnectionLostError) return false;
  return error instanceof JobwardenError && states.test(sqlState(error.cause) ?? "");
}

export function connectFault(location: string, cause: unknown): JobwardenError {
  const remedy = loginRemedy(cause);
  if (remedy) {
    return new UsageError(`Could not log in to the database at ${location}: ${reason(cause)}. ${remedy}`, {
      cause,
      code: "database-unusable",
    });
  }
  const message = `Could not reach the database at ${location}: ${reason(cause)}.${adviceIfItLasts(cause)}`;
  return new DatabaseUnavailableError(message, { cause });
}

/** The pool's own words when a call has stood in its queue for too long. */
export function isQueueTimeout(error: unknown): boolean {
  return messageOf(error) === "timeout exceeded when trying to connect";
}

/** A call has waited in vain for one of the process's own connections. `answering` if others got answers meanwhile. */
export function poolFault(location: string, size: number, answering: boolean, cause: unknown): JobwardenError {
  const waited = `A call waited too long for one of this warden's ${size} connections to the database at ${location}, and was not sent.`;
  const why = answering
    ? "The database is answering, but the process makes more calls at once than it can serve in time. Make fewer at once."
    : "All of them are waiting for an answer. Check the database for locks and slow statements, and the network to it.";
  return new DatabaseUnavailableError(`${waited} ${why}`, { cause });
}

function adviceIfItLasts(cause: unknown): string {
  const { syscall, code } = (cause ?? {}) as NodeJS.ErrnoException;
  // A certificate's file can be away for a moment while it is replaced, so a worker goes on trying.
  if (syscall === "open" || code === "EISDIR")
    return " Check the paths that sslrootcert, sslcert and sslkey give in the URL.";
  // pg gives its timeouts no code.
  const timedOut = /^timeout expired|due to connection timeout/.test(messageOf(cause));
  return timedOut ? " If it is slow to wake, give it more seconds with connect_timeout in the URL." : "";
}

/** What mends a wrong login, a missing database or a certificate that does not fit. Undefined if waiting may help. */
function loginRemedy(cause: unknown): string | undefined {
  const { code } = (cause ?? {}) as { code?: unknown };
  const state = sqlState(cause);
  if (state === undefined && typeof code === "string") return tlsRemedies.find(([codes]) => codes.test(code))?.[1];
  const message = messageOf(cause);
  const codeless = state === undefined || state === FROM_PGBOUNCER;
  if (!(codeless ? REFUSED_LOGIN.test(message) : /^(28|3D|42)/.test(state))) return undefined;
  if (/support SSL/.test(message)) return "If the network is private, write sslmode=disable in the URL.";
  if (/no encryption|SSL off|SSL required/.test(message))
    return "If the server wants TLS, add sslmode=verify-full to the URL.";
  return "Check the database URL.";
}

export function statementFault(location: string, cause: unknown): JobwardenError {
  const Fault = /^(53|57|58)/.test(sqlState(cause) ?? "") ? DatabaseUnavailableError : JobwardenError;
  return new Fault(`The database at ${location} refused a statement: ${reason(cause)}.`, { cause });
}
