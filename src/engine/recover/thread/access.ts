import { findInstalled } from "../../../db/installed.js";
import { clientOptions } from "../../../db/postgres/connections.js";
import { compile, type Dialect, inTexts, type Sql, sql } from "../../../db/sql.js";
import { CALL_TIMEOUT_MS } from "../../../db/store.js";
import type { Target } from "../../../db/target.js";
import type { ThreadAccess } from "./protocol.js";

/** Settings of a Pool that a single connection of ours does without. */
const POOL_ONLY = ["Client", "Promise", "log", "onConnect", "types", "verify"];

/** The access, or why there can be none. `lockWaitMs` bounds the time for which SQLite holds the thread up. */
export async function threadAccess(target: Target, lockWaitMs: number): Promise<ThreadAccess | { fault: string }> {
  const { dialect } = target;
  if (target.dialect === "sqlite") {
    if (target.path === ":memory:") return { fault: "A second connection cannot reach a database in memory." };
    const driver = onDisk("better-sqlite3");
    if (!driver) return { fault: "The package better-sqlite3 is not installed." };
    return { dialect, driver, options: { path: target.path, timeout: lockWaitMs } };
  }
  const options = postgresOptions(target.options);
  const stuck = Object.keys(options).find((name) => !canClone(options[name]));
  if (stuck) return { fault: `The Pool's option "${stuck}" holds a function, which cannot be passed to a thread.` };
  return { dialect, driver: onDisk("pg") ?? (await import("../../../db/postgres/driver-text.js")).driver, options };
}

function onDisk(name: string): { path: string } | undefined {
  const path = findInstalled(name)?.resolve(name);
  return path === undefined ? undefined : { path };
}

function postgresOptions(given: Record<string, unknown>): Record<string, unknown> {
  const options: Record<string, unknown> = { ...clientOptions(given), query_timeout: CALL_TIMEOUT_MS };
  for (const name of POOL_ONLY) delete options[name];
  const { ssl } = options;
  // pg hides the private key from a clone, as it does the password.
  if (typeof ssl === "object" && ssl !== null && "key" in ssl) options.ssl = { ...ssl, key: ssl.key };
  return options;
}

function canClone(value: unknown): boolean {
  try {
    structuredClone(value);
    return true;
  } catch {
    return false;
  }
}

/**
 * What the thread runs in the main loop's place: the renewal, then a look at the worker's jobs of these names.
 * `noticedAfterMs` is how long a block has lasted by the first renewal.
 */
export function renewalStatements(dialect: Dialect, worker: string, names: readonly string[], noticedAfterMs: number) {
  const statements: Sql[] = [
    sql`update jobwarden.workers set renewed_at = jobwarden.now(), suspect_until = null,
        blocked_since = coalesce(blocked_since, jobwarden.now() - ${noticedAfterMs})
      where id = ${worker} and state = 'live' returning id`,
    sql`select cast(r.id as text) as id, r.name, r.progress, cast(r.started_at as text) as started
      from jobwarden.running r where r.worker = ${worker} and r.name ${inTexts(names)} order by r.started_at desc, r.id`,
  ];
  return statements.map((statement) => compile(statement, dialect));
}
