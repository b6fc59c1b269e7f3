import { UsageError } from "../../base/errors.js";
import { LONGEST_TIMER_MS } from "../../base/promises.js";

export const DEFAULT_CONNECT_TIMEOUT_MS = 5_000;
/** What 0 gives, which elsewhere means no limit. A connection that hung for ever would keep its place in our pool. */
const UNLIMITED_CONNECT_TIMEOUT_MS = 60_000;

/**
 * The settings for pg. Hosts write their URLs for libpq, which pg follows only in part: it takes `sslrootcert=system` for
 * a file, and passes over `connect_timeout` and `channel_binding`.
 */
export function driverOptions(given: Record<string, unknown>, env: NodeJS.ProcessEnv): Record<string, unknown> {
  const url = typeof given.connectionString === "string" ? given.connectionString : "";
  const query = queryOf(url);
  return {
    ...(/^(require|prefer)$/.test(query.get("channel_binding") ?? "") && { enableChannelBinding: true }),
    ...given,
    ...(url !== "" && { connectionString: withParameters(url, tlsChanges(query)) }),
    connectionTimeoutMillis: connectTimeoutMs(given.connectionTimeoutMillis, query, env),
  };
}

/** How long a new connection may take, under settings that `driverOptions` has made. */
export function connectTimeoutOf({ connectionTimeoutMillis }: { connectionTimeoutMillis?: unknown }): number {
  return typeof connectionTimeoutMillis === "number" ? connectionTimeoutMillis : DEFAULT_CONNECT_TIMEOUT_MS;
}

/** Of a parameter that is given twice the last counts, as in pg. */
function queryOf(url: string): Map<string, string> {
  return new Map(new URLSearchParams(/\?([^#]*)/.exec(url)?.[1] ?? ""));
}

/** The parameters to set, and with null those to remove. None of them makes pg check less than it would have. */
function tlsChanges(query: ReadonlyMap<string, string>): Record<string, string | null> {
  // pg knows only some words in `ssl`. Any other, such as "require" or "false", makes it throw from a socket's event.
  const ssl = query.get("ssl");
  const odd = ssl !== undefined && !/^(true|1|0|no-verify|)$/.test(ssl);
  const mode = query.get("sslmode") || (odd ? (/^(false|disable)$/.test(ssl) ? "disable" : "verify-full") : undefined);
  const changes = odd ? { ssl: null, sslmode: mode ?? null } : undefined;
  if (query.get("sslrootcert") === "system") {
    if (mode !== "disable" && mode !== "no-verify") return { ...changes, sslrootcert: null, sslmode: "verify-full" };
    throw new UsageError(
      `The database URL asks with sslrootcert=system for a checked certificate, and with sslmode=${mode} for none. ` +
        "Remove one of them.",
    );
  }
  // pg checks in full under these modes too, and prints a long warning that a later version will not.
  const checksInFull = /^(prefer|require|verify-ca)$/.test(mode ?? "") && query.get("uselibpqcompat") !== "true";
  return { ...changes, ...(checksInFull && { sslmode: "verify-full" }) };
}

/** Leaves the rest of the text as it is, since pg reads escapes in its own way. */
function withParameters(url: string, changes: Record<string, string | null>): string {
  if (Object.keys(changes).length === 0) return url;
  return url.replace(/\?([^#]*)/, (_, query: string) => {
    const kept = query.split("&").filter((pair) => !Object.hasOwn(changes, pair.split("=")[0] ?? ""));
    const added = Object.entries(changes).flatMap(([name, value]) => (value === null ? [] : `${name}=${value}`));
    return `?${[...kept, ...added].join("&")}`;
  });
}

function connectTimeoutMs(ofPool: unknown, query: ReadonlyMap<string, string>, env: NodeJS.ProcessEnv): number {
  const ms =
    readTimeout(ofPool, "The Pool's connectionTimeoutMillis", 1) ??
    readTimeout(query.get("connect_timeout"), "The database URL's connect_timeout", 1_000) ??
    readTimeout(env.PGCONNECT_TIMEOUT, "PGCONNECT_TIMEOUT", 1_000) ??
    DEFAULT_CONNECT_TIMEOUT_MS;
  // The deadlines of calls are a few times as long, and must still fit in a timer.
  return ms > 0 ? Math.min(Math.ceil(ms), Math.floor(LONGEST_TIMER_MS / 4)) : UNLIMITED_CONNECT_TIMEOUT_MS;
}

function readTimeout(value: unknown, what: string, unitMs: number): number | undefined {
  if (value === undefined || value === null || value === "") return undefined;
  if (!Number.isNaN(Number(value))) return Number(value) * unitMs;
  throw new UsageError(
    `${what} is not a number. Give it in ${unitMs === 1 ? "milliseconds" : "seconds"}, with no unit.`,
  );
}
