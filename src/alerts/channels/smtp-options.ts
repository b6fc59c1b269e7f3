import type { ConnectionOptions } from "node:tls";
import { UsageError } from "../../base/errors.js";
import {
  CHECK_VARIABLE,
  integer,
  orNull,
  type Readers,
  readAll,
  readFlag,
  readList,
  readRecord,
  readText,
  requireSet,
} from "../../base/options.js";

/** A mail server, under the names that nodemailer uses. */
export interface SmtpOptions {
  /** The server's name or address. */
  host: string | undefined;
  /** Default 587, or 465 with `secure`. */
  port?: number;
  /** TLS from the first byte. Default: true on port 465. Otherwise STARTTLS is used when the server offers it. */
  secure?: boolean;
  /** The login, if the server asks for one. */
  auth?: {
    /** The user name. */
    user: string | undefined;
    /** The password. */
    pass: string | undefined;
  };
  /** Refuses to go on without TLS. Default: true when there is a password and the server is on another machine. */
  requireTLS?: boolean;
  /** Does not use STARTTLS. */
  ignoreTLS?: boolean;
  /** Such as `ca`, for a server with a private certificate. */
  tls?: ConnectionOptions;
}

interface Mailbox {
  name: string;
  address: string;
}

const FLAGS = ["secure", "requireTLS", "ignoreTLS"] as const;
const LOOPBACK = /^(?:localhost|127\.\d+\.\d+\.\d+|::1)$/i;
const ADDRESS = String.raw`[^\s\p{Cc}@<>(),;:"\\]+@[^\s\p{Cc}@<>(),;:"\\/]+`;
const MAILBOX = new RegExp(String.raw`^(?:(${ADDRESS})|"?([^\p{Cc}<>"@]*?)"? *<(${ADDRESS})>)$`, "u");

/** A flag whose default depends on the other options. */
const flagOrNull = (value: unknown, what: string) => orNull(readFlag)(value ?? undefined, what);

const readers = {
  host: readHost,
  port: orNull(integer(1, 65_535)),
  auth: orNull(readLogin),
  tls: readRecord,
  secure: flagOrNull,
  requireTLS: flagOrNull,
  ignoreTLS: readFlag,
} satisfies Readers<SmtpOptions>;

export function readServer(url: unknown, smtp: unknown) {
  if (url !== undefined && smtp !== undefined) throw new UsageError("email has both url and smtp. Give one of them.");
  const value = url ?? smtp;
  if (value === undefined || value === null || value === "") {
    throw new UsageError(`email: the server is missing. Give url or smtp. ${CHECK_VARIABLE}`);
  }
  const what = url === undefined ? "email: smtp" : "email: url";
  const isUrl = url !== undefined || typeof value === "string" || value instanceof URL;
  const options = isUrl ? parseUrl(value, what) : value;
  const { host, port, auth, tls, ignoreTLS, ...given } = readAll(options, what, readers, ".");
  const secure = given.secure ?? port === 465;
  // Anyone on the way can hide a server's offer of STARTTLS, and would then be sent the password.
  const exposesPassword = auth !== null && !ignoreTLS && !LOOPBACK.test(host);
  return {
    host,
    port: port ?? (secure ? 465 : 587),
    secure,
    ignoreTLS,
    requireTLS: given.requireTLS ?? exposesPassword,
    tls,
    ...(auth && { auth }),
  };
}

function parseUrl(value: unknown, what: string): Record<string, unknown> {
  const malformed = (cause: string) =>
    new UsageError(
      `${what} ${cause}. Write it like "smtp://user:password@smtp.example.com:587", with signs such as / ? # % in ` +
        "the password percent-encoded. It is not shown, as it may hold a secret.",
    );
  const text = typeof value === "string" || value instanceof URL ? String(value).trim() : "";
  const url = /^smtps?:\/\//i.test(text) && URL.canParse(text) ? new URL(text) : null;
  if (!url?.hostname || url.pathname.length > 1 || url.hash) throw malformed("is not an SMTP URL");

  const options: Record<string, unknown> = { host: url.hostname.replace(/^\[|\]$/g, "") };
  if (url.port) options.port = Number(url.port);
  if (url.protocol === "smtps:") options.secure = true;
  for (const [name, flag] of url.searchParams) {
    if (!FLAGS.some((known) => known === name) || (flag !== "true" && flag !== "false")) {
      throw malformed(`may have only ${FLAGS.join(", ")} in its query, each true or false`);
    }
    options[name] = flag === "true";
  }
  if (url.username === "" && url.password === "") return options;
  if (url.username === "" || url.password === "") throw malformed("has only one of user and password");
  try {
    return { ...options, auth: { user: decodeURIComponent(url.username), pass: decodeURIComponent(url.password) } };
  } catch {
    throw malformed("has a stray % in its user or password");
  }
}

function readHost(value: unknown, what: string): string {
  const host = required(value, what).trim();
  if (/^(?:[\w.-]+|[\da-f.]*:[\da-f.]*:[\da-f:.]*)$/i.test(host)) return host;
  throw new UsageError(`${what} must be a name like "smtp.example.com", with no scheme or port.`);
}

function readLogin(value: unknown, what: string) {
  if (typeof value !== "object") throw new UsageError(`${what} must be an object: { user, pass }.`);
  return readAll(value, what, { user: required, pass: required }, ".");
}

/** Never repeats the value, which may be a password. */
function required(value: unknown, what: string): string {
  requireSet(value, what);
  if (typeof value !== "string") throw new UsageError(`${what} must be a text.`);
  return readText(value, what, 4_096);
}

export function readMailbox(value: unknown, what: string): Mailbox {
  const [, bare, name = "", address = bare] = MAILBOX.exec(required(value, what).trim()) ?? [];
  if (address !== undefined) return { name, address };
  throw new UsageError(`${what} is not an e-mail address. Write it like "ops@example.com" or "Ops <ops@example.com>".`);
}

/** An array, or one text with commas between the addresses. */
export function readRecipients(value: unknown, what: string): Mailbox[] {
  const list = Array.isArray(value) ? value : (required(value, what).match(/(?:"[^"]*"|[^,])+/g) ?? []);
  const recipients = readList(list, what, (item, position) => readMailbox(item, list.length > 1 ? position : what));
  if (recipients.length === 0) throw new UsageError(`${what} has no address. Give at least one.`);
  return recipients;
}
