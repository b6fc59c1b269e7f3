import { createPrivateKey } from "node:crypto";
import type { ConnectionOptions } from "node:tls";
import { domainToASCII } from "node:url";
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
  readSecretUrl,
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
  /** The name to greet the server with. Default: this machine's if it has a domain, or else the domain of `from`. */
  name?: string | undefined;
  /** The login, if the server asks for one: a password, or OAuth2. */
  auth?: {
    /** "OAuth2" takes `clientId` and `refreshToken`, or `serviceClient` and `privateKey`, in place of `pass`. */
    type?: "login" | "OAuth2";
    /** The user name. */
    user: string | undefined;
    /** The password. */
    pass?: string | undefined;
    /** OAuth2: the id of the registered application. */
    clientId?: string | undefined;
    /** OAuth2: the application's secret, if it has one. */
    clientSecret?: string | undefined;
    /** OAuth2: what gets an access token for each mail. */
    refreshToken?: string | undefined;
    /** OAuth2: the id of a Google service account. */
    serviceClient?: string | undefined;
    /** OAuth2: the service account's key, in PEM. */
    privateKey?: string | undefined;
    /** OAuth2: where access tokens come from. Default: Google's address. */
    accessUrl?: string | undefined;
  };
  /** Refuses to go on without TLS. Default: true when there is a login and the server is on another machine. */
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
const GREETING = /^(?:[\w.-]{1,255}|\[(?:[\d.]+|IPv6:[\da-f:.]+)\])$/i;
/** Two labels or more, and neither an IP address nor a name that means something only on this machine or its link. */
const FULL_DOMAIN = /^(?:[a-z\d-]+\.)+(?!(?:local|localdomain|localhost)$)[a-z][a-z\d-]*$/i;
/** Ends before the send's own time is up, because nodemailer does not abort its request for a token. */
const TOKEN_TIMEOUT_MS = 10_000;
const ADDRESS = String.raw`[^\s\p{Cc}@<>(),;:"\\]+@[^\s\p{Cc}@<>(),;:"\\/]+`;
const MAILBOX = new RegExp(String.raw`^(?:(${ADDRESS})|"?([^\p{Cc}<>"@]*?)"? *<(${ADDRESS})>)$`, "u");

/** A flag whose default depends on the other options. */
const flagOrNull = (value: unknown, what: string) => orNull(readFlag)(value ?? undefined, what);

const readers = {
  host: readHost,
  port: orNull(integer(1, 65_535)),
  name: orNull(readGreeting),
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
    throw new UsageError(`email: the server is missing. Give url or smtp. ${CHECK_VARIABLE}`, { code: "not-set" });
  }
  const what = url === undefined ? "email: smtp" : "email: url";
  const isUrl = url !== undefined || typeof value === "string" || value instanceof URL;
  const options = isUrl ? parseUrl(value, what) : value;
  const { host, port, name, auth, tls, ignoreTLS, ...given } = readAll(options, what, readers, ".");
  const secure = given.secure ?? port === 465;
  // Anyone on the way can hide a server's offer of STARTTLS, and would then be sent the password or token.
  const exposesLogin = auth !== null && !ignoreTLS && !LOOPBACK.test(host);
  return {
    host,
    port: port ?? (secure ? 465 : 587),
    secure,
    ignoreTLS,
    requireTLS: given.requireTLS ?? exposesLogin,
    tls,
    ...(name && { name }),
    ...(auth && { auth }),
  };
}

/**
 * The name to greet with. Where the machine's name has no domain, as in a container, nodemailer would say "[127.0.0.1]",
 * which Google's relay refuses. That is left only for a sender such as root@localhost, whose server is a local one.
 */
export function defaultGreeting(machine: string, sender: string): string | undefined {
  const domain = domainToASCII(sender.slice(sender.lastIndexOf("@") + 1));
  return [machine, domain].find((name) => FULL_DOMAIN.test(name));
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
  for (const [name, setting] of url.searchParams) {
    if (name === "name") options.name = setting;
    else if (FLAGS.some((known) => known === name) && (setting === "true" || setting === "false")) {
      options[name] = setting === "true";
    } else
      throw malformed(`may have only name and the flags ${FLAGS.join(", ")} in its query, each flag true or false`);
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

function readGreeting(value: unknown, what: string): string {
  const name = required(value, what).trim();
  if (GREETING.test(name)) return name;
  throw new UsageError(`${what} must be a name like "app.example.com", or an address in brackets like "[192.0.2.1]".`);
}

function readLogin(value: unknown, what: string) {
  if (typeof value !== "object") throw new UsageError(`${what} must be an object: { user, pass }.`);
  const { type = "login", ...login } = readRecord(value, what);
  const kind = typeof type === "string" ? type.toLowerCase() : null;
  if (kind === "login") return readAll(login, what, { user: required, pass: required }, ".");
  if (kind === "oauth2") return readOAuth2(login, what);
  throw new UsageError(`${what}.type must be "login" or "OAuth2".`);
}

function readOAuth2(login: Record<string, unknown>, what: string) {
  if (login.accessToken !== undefined) {
    throw new UsageError(
      `${what}.accessToken would expire, and alerts would stop. Remove it, and give clientId and refreshToken, ` +
        "or serviceClient and privateKey.",
    );
  }
  const shared = { user: required, accessUrl: orNull(readTokenUrl) };
  const account = { ...shared, serviceClient: required, privateKey: readPrivateKey };
  const client = { ...shared, clientId: required, clientSecret: orNull(required), refreshToken: required };
  const isAccount = "serviceClient" in login || "privateKey" in login;
  const read = isAccount ? readAll(login, what, account, ".") : readAll(login, what, client, ".");
  const given = Object.fromEntries(Object.entries(read).filter(([, setting]) => setting !== null));
  return { ...given, user: read.user, type: "OAuth2" as const, requestTimeout: TOKEN_TIMEOUT_MS };
}

function readTokenUrl(value: unknown, what: string): string {
  const url = readSecretUrl(value, what);
  if (url.protocol === "https:" || LOOPBACK.test(url.hostname.replace(/^\[|\]$/g, ""))) return url.href;
  throw new UsageError(`${what} must start with "https://", as the login's secrets are sent there.`);
}

function readPrivateKey(value: unknown, what: string): string {
  // An environment variable often holds the key's line breaks as they are written in JSON.
  const key = required(value, what).replaceAll("\\n", "\n");
  try {
    createPrivateKey(key);
  } catch {
    throw new UsageError(`${what} is not a private key in PEM. Give the "private_key" of the account's key file.`);
  }
  return key;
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
