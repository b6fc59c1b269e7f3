import { basename, isAbsolute, resolve } from "node:path";
import { UsageError } from "../base/errors.js";
import { driverOptions } from "./postgres/url.js";
import { DEFAULT_SCHEMA, readSchemaName } from "./schema-name.js";

/** A `pg` Pool. jobwarden copies its connection settings and opens its own few connections. */
export interface PgPool {
  options: object;
  connect(): Promise<unknown>;
}

/** A database, and the schema in it. `location` names both. */
export type Target = Place & { schema: string };

type Place =
  | {
      dialect: "sqlite";
      location: string;
      path: string;
      /** The path as it was given, if that was relative. */
      relative?: string;
    }
  | { dialect: "postgres"; location: string; options: Record<string, unknown>; pool?: PgPool };

const FORMS = 'Use "postgres://host/name", "sqlite:PATH" or a pg Pool.';

/** `what` says where the schema's name came from. */
export function parseTarget(database: unknown, name: unknown = DEFAULT_SCHEMA, what = "schema"): Target {
  const place = parsePlace(database);
  const schema = readSchemaName(name, what, place.dialect);
  const location = schema === DEFAULT_SCHEMA ? place.location : `${place.location} (schema ${schema})`;
  return { ...place, location, schema };
}

/** The messages never repeat the value, which may hold a password. */
function parsePlace(database: unknown): Place {
  if (isPool(database)) return poolTarget(database);
  if (typeof database !== "string") throw new UsageError(`The database is neither a URL nor a pg Pool. ${FORMS}`);
  const url = database.trim();
  const scheme = /^([a-z][a-z0-9+]{1,19}):/i.exec(url)?.[1]?.toLowerCase();
  if (scheme === "sqlite") return sqliteTarget(url.slice("sqlite:".length).replace(/^\/\//, ""));
  if (scheme === "postgres" || scheme === "postgresql") {
    return {
      dialect: "postgres",
      location: postgresLocation(url),
      options: driverOptions({ connectionString: url }, process.env),
    };
  }
  const cause = scheme ? `starts with "${scheme}:", which jobwarden does not support` : "does not say what kind it is";
  throw new UsageError(`The database URL ${cause}. ${FORMS}`);
}

function sqliteTarget(file: string): Place {
  if (file === "") throw new UsageError('The database URL names no file. Write it as "sqlite:./jobwarden.db".');
  if (basename(file).includes("?") || /\?\w+=/.test(file)) {
    throw new UsageError(
      'A SQLite URL takes no options, and its "?" would become part of the file\'s name. Remove it and what follows.',
    );
  }
  const path = file === ":memory:" ? file : resolve(file);
  const relative = file === ":memory:" || isAbsolute(file) ? undefined : file;
  return { dialect: "sqlite", location: `sqlite:${path}`, path, relative };
}

function postgresLocation(text: string): string {
  // A Unix socket's URL has credentials and no host, which pg accepts and URL does not.
  const url = URL.parse(text) ?? URL.parse(text.replace("@/", "@localhost/"));
  // With an unescaped "/", "?" or "#" in a password, part of the password is read as the host or the path.
  if (!url || !/^[a-z]+:\/\//i.test(text) || (url.username === "" && /@/.test(url.pathname + url.hash))) {
    throw new UsageError(
      `The database URL cannot be read. ${FORMS} Characters such as / ? # in a password must be percent-encoded.`,
    );
  }
  return `postgres://${url.host}${url.pathname}`;
}

function isPool(value: unknown): value is PgPool {
  const pool = value as Partial<PgPool> | null;
  return typeof pool?.connect === "function" && typeof pool.options === "object" && pool.options !== null;
}

function poolTarget(pool: PgPool): Place {
  const given = pool.options as Record<string, unknown>;
  // The pool hides its password from a spread.
  const options = driverOptions({ ...given, password: given.password }, process.env);
  const location =
    typeof given.connectionString === "string"
      ? postgresLocation(given.connectionString)
      : `postgres://${given.host ?? ""}${given.port ? `:${given.port}` : ""}/${given.database ?? ""}`;
  return { dialect: "postgres", location, options, pool };
}

/** What `parseTarget` takes to give the same database in another process. Null for a Pool. */
export function urlOf(target: Target): string | null {
  if (target.dialect === "sqlite") return `sqlite:${target.path}`;
  return target.pool ? null : String(target.options.connectionString);
}
