import { DEFAULT_SCHEMA, type Dialect, inSchema } from "./schema-name.js";

export type { Dialect };

type Scalar = string | number | null;
type Parameter = Scalar | readonly Scalar[];

/**
 * A statement or a part of one. Values always travel as parameters.
 *
 * Statements are written for PostgreSQL, with two rewrites of their fixed text: `jobwarden.now()` becomes the
 * database's clock in epoch milliseconds, and on SQLite the schema `jobwarden.` becomes the prefix `jobwarden_`.
 * `compile` moves the whole of it to the schema that the config names.
 */
export class Sql {
  constructor(readonly render: (dialect: Dialect, parameters: Parameter[]) => string) {}
}

export function sql(strings: TemplateStringsArray, ...values: (Parameter | Sql)[]): Sql {
  return new Sql((dialect, parameters) => {
    const parts = rewritten(strings, dialect);
    let text = parts[0] ?? "";
    for (const [index, value] of values.entries()) {
      if (value instanceof Sql) {
        text += value.render(dialect, parameters);
      } else {
        parameters.push(value);
        // SQLite compiles a statement anew for each value of a bare parameter that it compares with an indexed column.
        text += dialect === "postgres" ? `$${parameters.length}` : "(+?)";
      }
      text += parts[index + 1];
    }
    return text;
  });
}

const clocks = {
  // Not extract(), whose numeric arithmetic costs several times as much for each row that a filter reads.
  postgres: "(date_part('epoch', statement_timestamp()) * 1000)::bigint",
  sqlite: "cast(round(unixepoch('subsec') * 1000) as integer)",
};

const rewrites = { postgres: new WeakMap<object, string[]>(), sqlite: new WeakMap<object, string[]>() };

function rewritten(strings: TemplateStringsArray, dialect: Dialect): string[] {
  let parts = rewrites[dialect].get(strings);
  if (!parts) {
    parts = strings.map((part) => part.replaceAll("jobwarden.now()", clocks[dialect]));
    if (dialect === "sqlite") parts = parts.map((part) => part.replaceAll("jobwarden.", "jobwarden_"));
    rewrites[dialect].set(strings, parts);
  }
  return parts;
}

export function compile(
  statement: Sql,
  dialect: Dialect,
  schema = DEFAULT_SCHEMA,
): { text: string; parameters: Parameter[] } {
  const parameters: Parameter[] = [];
  return { text: inSchema(statement.render(dialect, parameters), dialect, schema), parameters };
}

export const nothing = sql``;

/** Joins fields into one text. Valid JSON never holds this character, so stored values need no escaping. */
export const SEPARATOR = "\x1f";
export const separator = byDialect({ postgres: sql`E'\\x1f'`, sqlite: sql`char(31)` });

/** A number of our own in the text itself, for the body of a function, which takes no parameters. */
export function literal(value: number): Sql {
  return new Sql(() => String(value));
}

export function byDialect(choices: Partial<Record<Dialect, Sql>>): Sql {
  return new Sql((dialect, parameters) => choices[dialect]?.render(dialect, parameters) ?? "");
}

export function join(parts: readonly Sql[], separator: ", " | " and " | " or " | " union all "): Sql {
  return new Sql((dialect, parameters) => parts.map((part) => part.render(dialect, parameters)).join(separator));
}

/** The conditions that are present, joined by `and`; true when there are none. */
export function allOf(...conditions: (Sql | false | undefined)[]): Sql {
  const present = conditions.filter((condition) => condition instanceof Sql).map((condition) => sql`(${condition})`);
  return present.length > 0 ? join(present, " and ") : sql`true`;
}

/** For a list that is paged by id, newest first: the rows that come after the one with this id. */
export function olderThan(column: Sql, id: string | null | undefined): Sql | false {
  return typeof id === "string" && sql`${column} < cast(${id} as bigint)`;
}

// SQLite has one writer, so a write transaction already holds every row.
export const forUpdate = byDialect({ postgres: sql`for update` });
export const skipLocked = byDialect({ postgres: sql`for update skip locked` });

/** Follows a column: `id ${inIds(ids)}`. One parameter whatever the length, so there is one statement to prepare. */
export function inIds(ids: readonly string[]): Sql {
  return inList(ids, sql`bigint`);
}

export function inTexts(texts: readonly string[]): Sql {
  return inList(texts, sql`text`);
}

function inList(values: readonly string[], type: Sql): Sql {
  return new Sql((dialect, parameters) =>
    (dialect === "postgres"
      ? sql`= any(${values}::${type}[])`
      : sql`in (select cast(value as ${type}) from json_each(${JSON.stringify(values)}))`
    ).render(dialect, parameters),
  );
}

type ColumnType = "text" | "bigint";

/**
 * Objects as a table to select from: `from ${tableOf(items, { job_id: ["bigint", (item) => item.id] })} t`.
 * On SQLite an upsert that selects from it needs a `where` clause, or `on conflict` is read as a join.
 */
export function tableOf<T>(items: readonly T[], columns: Record<string, [ColumnType, (item: T) => Scalar]>): Sql {
  const entries = Object.entries(columns);
  return new Sql((dialect, parameters) => {
    if (dialect === "postgres") {
      const arrays = entries.map(([, [type, read]]) => `$${parameters.push(items.map(read))}::${type}[]`);
      return `(select * from unnest(${arrays.join(", ")}) u(${entries.map(([name]) => name).join(", ")}))`;
    }
    parameters.push(JSON.stringify(items.map((item) => entries.map(([, [, read]]) => read(item)))));
    const fields = entries.map(([name, [type]], index) => `cast(value ->> ${index} as ${type}) as ${name}`);
    return `(select ${fields.join(", ")} from jsonb_each(?))`;
  });
}

/**
 * Ends a join with `tableOf` by naming its keys again. PostgreSQL needs that to avoid a quadratic plan when it believes
 * the other table to be empty. On SQLite it is left out, because there it causes one.
 */
export function joinHint(condition: Sql): Sql {
  return byDialect({ postgres: sql`and ${condition}` });
}

/** Sends a notification to every listening worker once the transaction commits. */
export function notify(payload: Sql): Sql {
  return byDialect({ postgres: sql`pg_notify('jobwarden', ${payload})`, sqlite: sql`jobwarden_notify(${payload})` });
}

/** Follows a column, like `in (…)`, and makes PostgreSQL run the subquery once and then use the index. */
export function subquery(select: Sql): Sql {
  return byDialect({ postgres: sql`= any(array(${select}))`, sqlite: sql`in (${select})` });
}
