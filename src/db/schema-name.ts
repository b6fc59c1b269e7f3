import { createHash } from "node:crypto";
import { UsageError } from "../base/errors.js";

export type Dialect = "postgres" | "sqlite";

/** The schema that every statement is written for. */
export const DEFAULT_SCHEMA = "jobwarden";

/** Why a name will not do. The first that matches counts. */
const refusals: readonly (readonly [RegExp, string, Dialect?])[] = [
  [/^(?![a-z][a-z0-9_]*$)/, 'is no plain name. Use a to z, digits and "_", and begin with a letter'],
  [/^.{64}/, "is longer than the 63 characters that PostgreSQL keeps of a name. Shorten it"],
  [/_$|(^|_)(undefined|null)(_|$)/, "looks as if a variable in it were not set. Set that, or choose another name"],
  [/^public$/, "would mix jobwarden's tables with your application's. Choose a name of its own"],
  [/^(pg_|information_schema$|sqlite(_|$))/, "is reserved by the database. Choose another name"],
  [
    /^jobwarden_/,
    "begins like the default's tables, and on SQLite could collide with them. Begin it otherwise",
    "sqlite",
  ],
];

/** The name goes into the text of statements, so nothing else may pass. `what` says where it came from. */
export function readSchemaName(value: unknown, what: string, dialect: Dialect): string {
  if (typeof value !== "string") throw new UsageError(`${what} must be a name such as "jobs_preview_42".`);
  const refusal = refusals.find(([pattern, , only = dialect]) => only === dialect && pattern.test(value));
  if (!refusal) return value;
  // Anything longer or stranger may be a URL with a password, in the wrong place.
  const shown = /^[\w .-]{0,80}$/.test(value) ? ` ("${value}")` : "";
  throw new UsageError(`${what}${shown} ${refusal[1]}.`);
}

const tags = new Map([[DEFAULT_SCHEMA, DEFAULT_SCHEMA]]);

/**
 * Stands for the schema among names that a whole PostgreSQL database shares: channels, advisory locks and the labels of
 * sessions. The schema's own name could be one of the application's there, and would not fit into a label.
 */
export function tagOf(schema: string): string {
  let tag = tags.get(schema);
  if (tag === undefined) {
    tag = `${DEFAULT_SCHEMA}:${createHash("sha256").update(schema).digest("hex").slice(0, 10)}`;
    tags.set(schema, tag);
  }
  return tag;
}

/** A channel, an advisory lock, or the label of a handler's transaction. */
const SHARED_NAME = /(?<=(?:pg_notify|hashtext|hashtextextended)\(')jobwarden\b|(?<=')jobwarden(?= job )/g;
/** Before an object's name, but not a setting's, and where the schema itself is named. */
const IDENTIFIER =
  /(?<!(?:current_setting|set_config)\('|set local )\bjobwarden(?=\.[a-z%"])|(?<=schema |search_path (?:=|to) )jobwarden\b/g;
/** As it is looked up in a catalog. */
const AS_TEXT = /'jobwarden'(?! as )/g;
/** `jobwarden_notify` is a function of the connection. */
const PREFIX = /\bjobwarden_(?!notify\()/g;

/** Moves a compiled statement to another schema. Its text holds no values, which travel as parameters. */
export function inSchema(text: string, dialect: Dialect, schema: string): string {
  if (schema === DEFAULT_SCHEMA) return text;
  if (dialect === "sqlite") return text.replace(PREFIX, `${schema}_`);
  // In quotes, so that it may be a keyword.
  return text.replace(SHARED_NAME, tagOf(schema)).replace(IDENTIFIER, `"${schema}"`).replace(AS_TEXT, `'${schema}'`);
}
