import { UsageError } from "../base/errors.js";
import { type AdaptedTransaction, hasMethod, libraryOf, type SendText } from "../db/transaction.js";

/** `opener` is the call that gives the library's transactions. */
function requireTransaction(adapter: string, tx: unknown, isTransaction: () => boolean, opener: string): void {
  const library = libraryOf(tx);
  if (library && library.adapter !== adapter) {
    throw new UsageError(`${adapter} was given an object of ${library.name}. Use ${library.adapter}.`);
  }
  if (!library || !isTransaction()) {
    throw new UsageError(`${adapter} was not given a transaction. Pass it the tx of ${opener}.`);
  }
}

/** No library documents a way to its `pool`. Where that is undefined, each transaction is asked which database it is on. */
export function adapt(handle: object, pool?: object, send?: SendText): AdaptedTransaction {
  return { "~adapted": { handle, send, pool } };
}

interface DrizzleTransaction {
  $with: unknown;
  transaction: unknown;
}

/** For the `tx` of Drizzle's `db.transaction((tx) => …)`: on node-postgres, postgres.js or better-sqlite3. */
export function fromDrizzle(tx: DrizzleTransaction): AdaptedTransaction {
  requireTransaction("fromDrizzle", tx, () => hasMethod(tx, "rollback"), "db.transaction((tx) => …)");
  // The driver's own handle, since Drizzle would write the jobs' inputs into the message of any error.
  const client = (tx as { session?: { client?: object } }).session?.client ?? {};
  if (hasMethod(client, "unsafe")) return fromPostgres(client as PostgresTransaction);
  if (hasMethod(client, "escapeLiteral") || hasMethod(client, "pragma")) return adapt(client);
  throw new UsageError(
    "fromDrizzle works with the drivers node-postgres, postgres.js and better-sqlite3, and no other.",
  );
}

interface KnexTransaction {
  readonly isTransaction?: boolean;
  raw(text: string): { options(options: { values: unknown[] }): PromiseLike<unknown> };
}

/** For the `tx` of `knex.transaction(async (tx) => …)`, on PostgreSQL. */
export function fromKnex(tx: KnexTransaction): AdaptedTransaction {
  requireTransaction("fromKnex", tx, () => tx.isTransaction === true, "knex.transaction(async (tx) => …)");
  const pool = (tx as { client?: { config?: object } }).client?.config;
  return adapt(tx, pool, async (text, values) => {
    // Options go straight to pg. As bindings, Knex would write the jobs' inputs into the message of any error.
    const result = await tx.raw(text).options({ values });
    // The application's postProcessResponse may have unwrapped the rows.
    return Array.isArray(result) ? result : (result as { rows: object[] }).rows;
  });
}

interface KyselyTransaction {
  readonly isTransaction: boolean;
  executeQuery(query: { sql: string } | { compile(): unknown }): Promise<{ rows: unknown[] }>;
}

/** For the `tx` of Kysely's `db.transaction().execute(async (tx) => …)` or `db.startTransaction()`, on PostgreSQL. */
export function fromKysely(tx: KyselyTransaction): AdaptedTransaction {
  requireTransaction("fromKysely", tx, () => tx.isTransaction, "db.transaction().execute(async (tx) => …)");
  const pool = (tx as { getExecutor?(): { adapter?: object } }).getExecutor?.().adapter;
  return adapt(tx, pool, async (sql, parameters) => {
    // Drivers read the text and the parameters. The rest is for plugins and loggers.
    const query = { kind: "RawNode", sqlFragments: [sql], parameters: [] };
    const compiled = { sql, parameters, query, queryId: { queryId: "jobwarden" } };
    return (await tx.executeQuery(compiled)).rows as object[];
  });
}

export interface PostgresTransaction {
  unsafe(text: string, values: (string | null)[]): PromiseLike<unknown>;
}

/** For the `tx` of postgres.js's `sql.begin(async (tx) => …)`. */
export function fromPostgres(tx: PostgresTransaction): AdaptedTransaction {
  requireTransaction("fromPostgres", tx, () => hasMethod(tx, "savepoint"), "sql.begin(async (tx) => …)");
  // Each pool makes this function anew, and hands it to all its transactions.
  const pool = (tx as { json?: object }).json;
  return adapt(tx, pool, async (text, values) => (await tx.unsafe(text, values)) as object[]);
}

interface PrismaTransaction {
  $queryRawUnsafe(text: string, ...values: unknown[]): PromiseLike<unknown>;
}

/** For the `tx` of `prisma.$transaction(async (tx) => …)`, on PostgreSQL. */
export function fromPrisma(tx: PrismaTransaction): AdaptedTransaction {
  requireTransaction("fromPrisma", tx, () => !hasMethod(tx, "$connect"), "prisma.$transaction(async (tx) => …)");
  const pool = (tx as { _engine?: object })._engine;
  return adapt(tx, pool, async (text, values) => (await tx.$queryRawUnsafe(text, ...values)) as object[]);
}
