import { Sql, tableOf } from "./sql.js";
import { rows, type Work } from "./work.js";

/** An `id` is a bigint that is read as text, since it can pass 2^53. A `flag` is stored as 0 or 1, and `json` as text. */
type Kind = "text" | "bigint" | "id" | "flag" | "json";

/**
 * The columns that hold an object's fields, declared once for reading and writing. The field `jobId` is the column `job_id`.
 *
 *     const columns = new Columns<Note>({ jobId: "id", seen: "flag" });
 *     yield* run(sql`insert into notes (${columns.names}) select * from ${columns.table(notes)} n`);
 *     const stored = yield* columns.read(sql`select ${columns.selected} from notes`);
 */
export class Columns<Row> {
  readonly #columns: { field: keyof Row & string; name: string; kind: Kind }[];

  constructor(kinds: Record<keyof Row, Kind>) {
    this.#columns = Object.entries<Kind>(kinds).map(([field, kind]) => ({
      field: field as keyof Row & string,
      name: field.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`),
      kind,
    }));
  }

  get names(): Sql {
    return this.#list((name) => name);
  }

  get selected(): Sql {
    return this.#list((name, kind) => (kind === "id" ? `cast(${name} as text) as ${name}` : name));
  }

  /** Follows `set`, and gives each column the value that it has in the table with this alias. */
  copiedFrom(alias: "n" | "excluded"): Sql {
    return this.#list((name) => `${name} = ${alias}.${name}`);
  }

  /** The objects as a table to select from, in the order of `names`. */
  table(items: readonly Row[]): Sql {
    const columns = this.#columns.map(({ field, name, kind }) => {
      const type = kind === "text" || kind === "json" ? "text" : "bigint";
      return [name, [type, (item: Row) => encode(item[field], kind)]];
    });
    return tableOf(items, Object.fromEntries(columns));
  }

  /** Runs a statement that selects `selected`. `More` is what else it selects. */
  *read<More = unknown>(statement: Sql): Work<(Row & More)[]> {
    const found = yield* rows<Record<string, unknown>>(statement);
    for (const row of found) {
      for (const { field, kind } of this.#columns) row[field] = decode(row[field], kind);
    }
    return found as (Row & More)[];
  }

  #list(write: (name: string, kind: Kind) => string): Sql {
    return new Sql(() => this.#columns.map(({ name, kind }) => write(name, kind)).join(", "));
  }
}

function encode(value: unknown, kind: Kind): unknown {
  if (kind === "flag") return Number(value);
  return kind === "json" && value !== null ? JSON.stringify(value) : value;
}

function decode(value: unknown, kind: Kind): unknown {
  if (kind === "flag") return value === 1;
  return kind === "json" && typeof value === "string" ? JSON.parse(value) : value;
}
