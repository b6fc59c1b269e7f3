import type { AdaptedTransaction } from "../db/transaction.js";
import { adapt, requireTransaction } from "./adapt.js";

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
